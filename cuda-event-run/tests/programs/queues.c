// Streams with much queued, and programs that are healthy though their device is never idle.
#include "scenario.h"

#include "waiter.h"

static Handle other;

static void *wait_for_backlog(void *way) {
    OK(cuCtxSetCurrent(context));
    int host;
    if (!strcmp(way, "stream")) OK(cuStreamSynchronize(stream));
    if (!strcmp(way, "other stream")) OK(cuStreamSynchronize(other));
    if (!strcmp(way, "event")) OK(cuEventSynchronize(event));
    if (!strcmp(way, "context")) OK(cuCtxSynchronize());
    if (!strcmp(way, "copy")) OK(cuMemcpyDtoHAsync_v2(&host, on_device, sizeof host, stream));
    if (!strcmp(way, "poll")) {
        while (cuEventQuery(event) == NOT_READY) usleep(1000);
    }
    CHECK(*word == 150);
    return NULL;
}

static void queue_backlog(void) {
    for (int step = 1; step <= 150; step++) spin(stream, 10, step);
}

// Each variation is a way in which one thread waits for 150 kernels of 10 ms.
static void backlog(void) {
    pthread_t threads[8];
    int count = 0;
    queue_backlog();
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(other, event, 0));
    for (char **way = arguments + 2; *way; way++) {
        CHECK(pthread_create(threads + count++, NULL, wait_for_backlog, *way) == 0);
    }
    while (count--) pthread_join(threads[count], NULL);
}

// One kernel runs throughout. The program first leaves the device alone, and then works beside it.
static void persistent(void) {
    spin(other, 1600, 1);
    usleep(800000);
    volatile int *has_ended = word++;
    while (!*has_ended) {
        spin(stream, 2, 1);
        OK(cuStreamSynchronize(stream));
    }
}

static void fill_moving_queue(void) {
    for (int launch = 0; launch < 1100; launch++) spin(stream, 0.4, 1);
    Usage before = usage_so_far();
    for (int launch = 0; launch < 1000; launch++) spin(stream, 0.4, 2);
    print_usage_since(before);
    OK(cuStreamSynchronize(stream));
    CHECK(*word == 2);
}

// The stream has room for all these launches, and will not move until they have been made.
static void fill_held_queue(void) {
    if (is("after-moving")) fill_moving_queue();
    hold(stream, 2);
    for (int launch = 0; launch < 1000; launch++) spin(stream, 0, 3);
    CHECK(word[1] == 0);
    let_go(1);
    OK(cuStreamSynchronize(stream));
    CHECK(*word == 3);
}

static void overfill(void) {
    for (int launch = 0; launch < 1100; launch++) spin(stream, 0, 1);
}

// The other stream has room, so its launches must not wait for the full one.
static void launch_beside_full_queue(void) {
    hold(stream, 3);
    start_waiter(overfill);
    for (int launch = 0; launch < 200; launch++) spin(other, 0.1, 2);
    CHECK(word[1] == 0);
    let_go(1);
    join_waiter();
    OK(cuCtxSynchronize());
}

static void backlog_behind_records(void) {
    spin(stream, 400, 0);
    for (int record = 0; record < 17000; record++) OK(cuEventRecord(event, stream));
    queue_backlog();
    OK(cuStreamSynchronize(stream));
}

static void ask_rarely(void) {
    hold(other, 10);
    for (int question = 0; question < 3; question++) {
        CHECK(cuStreamQuery(other) == NOT_READY);
        usleep(500000);
    }
    let_go(1);
    OK(cuStreamSynchronize(other));
}

static void hang_beside_long_kernel(void) {
    spin(other, 900, 1);
    hold(stream, 2);
    OK(cuStreamSynchronize(stream));
}

// Prints the share of a core that the whole process uses once it has nothing to do.
static void idle_with_events(void) {
    enum { EVENTS = 100000 };
    static Handle events[EVENTS];
    for (int index = 0; index < EVENTS; index++) OK(cuEventCreate(events + index, UNTIMED));
    for (int index = 0; index < EVENTS; index++) {
        // This keeps most events pending when they are polled.
        if (index % 500 == 0) spin(stream, 5, 1);
        OK(cuEventRecord(events[index], stream));
        int code = cuEventQuery(events[index]);
        CHECK(code == 0 || code == NOT_READY);
    }
    OK(cuStreamSynchronize(stream));
    double time = now(), cpu = milliseconds_on(CLOCK_PROCESS_CPUTIME_ID);
    sleep(1);
    printf("%.3f\n", (milliseconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (now() - time));
}

static void wait_behind_quick_launches(void) {
    hold(other, 2);
    OK(cuEventRecord(event, other));
    for (int launch = 0; launch < 5003; launch++) spin(stream, 0, 1);
    OK(cuStreamWaitEvent(stream, event, 0));
    OK(cuStreamSynchronize(stream));
}

static void linger(void) { usleep(5000); }

static void exit_from_a_signal(void) {
    atexit(linger);
    signal(SIGALRM, exit);
    ualarm(20000 + getpid() % 1000, 0);
    for (;;) spin(stream, 0, 0);
}

int main(int count, char **given) {
    arguments = given;
    start();
    OK(cuStreamCreate(&other, NON_BLOCKING_STREAM));
    SCENARIO("backlog") backlog();
    SCENARIO("persistent") persistent();
    SCENARIO("moving") fill_moving_queue();
    SCENARIO("held") fill_held_queue();
    SCENARIO("idle-with-events") idle_with_events();
    SCENARIO("beside-full") launch_beside_full_queue();
    SCENARIO("records") backlog_behind_records();
    SCENARIO("reset") queue_backlog(), cuDevicePrimaryCtxReset_v2(0);
    SCENARIO("rare-questions") ask_rarely();
    SCENARIO("beside-long") hang_beside_long_kernel();
    SCENARIO("wait-behind-launches") wait_behind_quick_launches();
    SCENARIO("exit-from-a-signal") exit_from_a_signal();
    return finish();
}
