// A CUDA program that knows nothing of cuda-event. Its arguments choose a scenario.
#include "checks.h"
#include "driver.h"

#include <signal.h>
#include <sys/wait.h>

typedef int Launch(Handle, int, int, int, int, int, int, int, Handle, void **, void **);
typedef int OnHandle(Handle);
typedef int LookUp(const char *, void *, int, Wide, void *);

#define IS(text) (strcmp(way, text) == 0)

static const char *way = "";
static Handle context, kernel, stream, event;
static Launch *launch = cuLaunchKernel;
static OnHandle *synchronize = cuStreamSynchronize;
static volatile int *word;
static Wide on_device;

#include "waiter.h"

static void prepare_context(void) {
    Handle module;
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, kernels_text()));
    OK(cuModuleGetFunction(&kernel, module, "spin"));
    OK(cuStreamCreate(&stream, 1));
    OK(cuEventCreate(&event, IS("blocking-event") ? BLOCKING_SYNC : 0));
    OK(cuMemHostAlloc(&word, 64, 2));
    OK(cuMemAlloc_v2(&on_device, 64));
    word[0] = word[1] = 0;
}

static void start(void) {
    OK(cuInit(0));
    if (IS("spinning-context")) {
        OK(cuCtxCreate_v2(&context, SCHED_SPIN, 0));
    } else {
        OK(cuDevicePrimaryCtxRetain(&context, 0));
    }
    prepare_context();
}

// Keeps a stream busy, and then stores `value` in the word.
static void spin(Handle in, double milliseconds, int value) {
    Wide nanoseconds = milliseconds * 1e6;
    OK(launch(kernel, 1, 1, 1, 1, 1, 1, 0, in, (void *[]){&nanoseconds, &word, &value}, NULL));
}

// Queues a step, and waits for it in the chosen way.
static void step(double milliseconds) {
    static Handle graph;
    int host, value = *word + 1;
    if (IS("graph")) {
        OK(cuStreamBeginCapture_v2(stream, 0));
        spin(stream, milliseconds, value);
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiateWithFlags(&graph, graph, 0));
        OK(cuGraphLaunch(graph, stream));
    } else {
        spin(IS("copy") || IS("per-thread") || IS("default") ? NULL : stream, milliseconds, value);
    }
    if (IS("event") || IS("blocking-event")) {
        OK(cuEventRecord(event, stream));
        OK(cuEventSynchronize(event));
    } else if (IS("poll")) {
        OK(cuEventRecord(event, stream));
        while (cuEventQuery(event) == NOT_READY) usleep(1000);
    } else if (IS("stream-poll")) {
        while (cuStreamQuery(stream) == NOT_READY) usleep(1000);
    } else if (IS("free")) {
        OK(cuMemFree_v2(on_device));
    } else if (IS("context")) {
        OK(cuCtxSynchronize());
    } else if (IS("copy")) {
        OK(cuMemcpyDtoH_v2(&host, on_device, sizeof host));
    } else if (IS("async-copy")) {
        OK(cuMemcpyDtoHAsync_v2(&host, on_device, sizeof host, stream));
    } else {
        OK(synchronize(IS("per-thread") || IS("default") ? NULL : stream));
    }
    CHECK(*word == value);
}

static void steps(int count, double milliseconds) {
    Usage before = usage_so_far();
    for (int index = 0; index < count; index++) step(milliseconds);
    print_usage_since(before);
    fflush(stdout);
}

// Finds its entry points as the runtime does.
static void look_up(void) {
    LookUp *find;
    Wide flags = IS("per-thread") ? 2 : 1;
    OK(cuGetProcAddress_v2("cuGetProcAddress", &find, 12000, 1, NULL));
    OK(find("cuLaunchKernel", &launch, 12000, flags, NULL));
    OK(find("cuStreamSynchronize", &synchronize, 12000, flags, NULL));
}

static void capture(void) {
    Handle graph;
    size_t nodes;
    int host;
    OK(cuStreamBeginCapture_v2(stream, 0));
    spin(stream, 1, 1);
    OK(cuMemcpyDtoHAsync_v2(&host, on_device, sizeof host, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphGetNodes(graph, NULL, &nodes));
    printf("%zu nodes\n", nodes);
    for (int whole = 0; whole < 2; whole++) {
        OK(cuStreamBeginCapture_v2(stream, 0));
        printf("%d", whole ? cuCtxSynchronize() : cuStreamSynchronize(stream));
        printf(" %d\n", cuStreamEndCapture(stream, &graph));
    }
}

// Holds a stream until the second word is set, which an alarm does if nothing else has.
static void let_go(int signal) { word[1] = signal; }
static void hold(Handle held) {
    signal(SIGALRM, let_go);
    alarm(20);
    OK(cuStreamWaitValue32_v2(held, (void *)(word + 1), 1, 0));
}

static void wait_for_first_step(void) {
    OK(strstr(way, "event") ? cuEventSynchronize(event) : cuStreamSynchronize(stream));
    CHECK(*word == 1);
}

// Changes what another thread is waiting for. That wait must still be for the first step alone.
static void interfere(void) {
    Handle other, graph;
    OK(cuStreamCreate(&other, 1));
    spin(stream, 600, 1);
    OK(cuEventRecord(event, stream));
    start_waiter(wait_for_first_step);
    if (IS("later-work")) hold(stream);
    if (IS("record-event")) OK(cuEventRecord(event, other));
    if (IS("destroy-stream")) OK(cuStreamDestroy_v2(stream));
    if (IS("capture") || IS("capture-beside")) {
        Handle captured = IS("capture") ? stream : other;
        OK(cuStreamBeginCapture_v2(captured, 0));
        usleep(50000);
        OK(cuStreamEndCapture(captured, &graph));
    }
    if (IS("capture-past-event")) OK(cuStreamBeginCapture_v2(other, 0));
    join_waiter();
    if (IS("capture-past-event")) OK(cuStreamEndCapture(other, &graph));
    CHECK(word[1] == 0);
    let_go(1);
    OK(cuCtxSynchronize());
}

static void *wait_for_stream(void *unused) {
    OK(cuCtxSetCurrent(context));
    OK(cuStreamSynchronize(stream));
    return unused;
}

static void many_wait(double milliseconds) {
    pthread_t threads[20];
    spin(stream, milliseconds, 1);
    for (int index = 0; index < 20; index++) pthread_create(threads + index, 0, wait_for_stream, 0);
    for (int index = 0; index < 20; index++) pthread_join(threads[index], NULL);
}

static void contexts(void) {
    for (int round = 0; round < 3; round++) {
        OK(cuCtxCreate_v2(&context, 0, 0));
        prepare_context();
        steps(2, 50);
        OK(cuEventDestroy_v2(event));
        OK(cuCtxDestroy_v2(context));
        OK(cuDevicePrimaryCtxRetain(&context, 0));
        prepare_context();
        steps(2, 50);
        OK(cuEventDestroy_v2(event));
        OK(cuDevicePrimaryCtxReset_v2(0));
    }
    CHECK(!simCount || simCount("stale handles") == 0);
    puts("done");
}

static void fault(void) {
    Handle module, faulty;
    OK(cuModuleLoadData(&module, kernels_text()));
    OK(cuModuleGetFunction(&faulty, module, "fault"));
    spin(stream, 20, 1);
    OK(launch(faulty, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    int waited = cuStreamSynchronize(stream);
    CHECK(waited != 0);
    printf("%d %d\n", waited, cuCtxSynchronize());
}

// The child of a fork works if the driver had not started. Otherwise it only has to end.
static void forks(void) {
    int status;
    for (int has_started = 0; has_started < 2; has_started++) {
        if (fork() == 0) {
            alarm(20);
            setsid();
            if (has_started) {
                cuEventQuery(event);
            } else {
                start();
                steps(2, 50);
            }
            exit(0);
        }
        wait(&status);
        CHECK(status == 0);
        start();
    }
}

// A signal that every thread of the program blocks must stay pending, rather than end it.
static void blocked_signal(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGUSR1);
    usleep(50000);
    CHECK(sigwaitinfo(&signals, NULL) == SIGUSR1);
}

int main(int count, char **arguments) {
    const char *scenario = arguments[1];
    way = count > 2 ? arguments[2] : "";
    double milliseconds = count > 3 ? atof(arguments[3]) : 0;
#define SCENARIO(name) if (strcmp(scenario, name) == 0)
    SCENARIO("forks") return forks(), 0;
    SCENARIO("contexts") return cuInit(0), contexts(), 0;
    start();
    if (IS("looked-up") || IS("per-thread")) look_up();
    SCENARIO("steps") steps(count > 4 ? atoi(arguments[4]) : 1, milliseconds);
    SCENARIO("fault") fault();
    SCENARIO("capture") capture();
    SCENARIO("interfere") interfere();
    SCENARIO("many") many_wait(milliseconds);
    SCENARIO("signal") blocked_signal();
    SCENARIO("announce") {
        spin(stream, milliseconds, 1);
        puts("waiting");
        fflush(stdout);
        wait_for_stream(NULL);
    }
    SCENARIO("poll-once") {
        spin(stream, milliseconds, 1);
        OK(cuEventRecord(event, stream));
        CHECK(cuEventQuery(event) == NOT_READY);
        usleep(1500 * milliseconds);
        OK(cuEventQuery(event));
    }
    SCENARIO("unseen-records") {
        OK(cuEventRecord(event, stream));
        for (int index = 0; index < 60; index++) {
            spin(stream, milliseconds, 1);
            OK(cuCtxRecordEvent(context, event));
            cuEventQuery(event);
            OK(cuStreamSynchronize(stream));
        }
    }
    SCENARIO("held") hold(stream), wait_for_stream(NULL);
    SCENARIO("count") {
        steps(atoi(arguments[4]), milliseconds);
        printf("%llu\n", simCount("cuThreadExchangeStreamCaptureMode"));
    }
    CHECK(!simCount || simCount("stale handles") == 0);
    return 0;
}
