// One thread blocks in the driver, while another thread or process goes on working.
#include "scenario.h"
#include "waiter.h"

#include <sys/mman.h>
#include <sys/wait.h>

// Milliseconds for something that must happen. Only a failing test waits this long.
enum { PATIENCE = 5000 };

static void wait_for_first_step(void) {
    OK(is("context") ? cuCtxSynchronize()
       : is("event") ? cuEventSynchronize(event)
                     : cuStreamSynchronize(stream));
    CHECK(*word >= 1);
}

// Each operation takes the device longer than it takes to queue, so the stream never drains.
static void feed(const char *kind, Wide to, Wide from, size_t bytes) {
    Copy2d copy = {{.memory_type = ON_DEVICE, .device = from, .pitch = bytes / 64},
                   {.memory_type = ON_DEVICE, .device = to, .pitch = bytes / 64}, bytes / 64, 64};
    CopyAttributes order = {.source_order = IN_STREAM_ORDER};
    size_t first = 0;
#define KIND(name) if (strcmp(kind, name) == 0)
    KIND("kernel") spin(stream, 0.05, 2);
    else KIND("fill") OK(stream ? cuMemsetD32Async(to, 1, bytes / 4, stream)
                                : cuMemsetD32_v2(to, 1, bytes / 4));
    else KIND("copy") OK(stream ? cuMemcpyDtoDAsync_v2(to, from, bytes, stream)
                                : cuMemcpyDtoD_v2(to, from, bytes));
    else KIND("2d") OK(cuMemcpy2DAsync_v2(&copy, stream));
    else KIND("peer") OK(cuMemcpyPeerAsync(to, context, from, context, bytes, stream));
    else KIND("batch") OK(cuMemcpyBatchAsync_v2(&to, &from, &bytes, 1, &order, &first, 1, stream));
    else OK(cuNewerSpin(stream, 50000, NULL, 0));
}

// Prints each kind of feeding that kept a wait from ending.
static void fed(void) {
    const char *kinds[] = {"kernel", "fill", "copy", "2d", "peer", "batch", "newer"};
    // The simulated device takes the same time for any size.
    size_t bytes = simCount ? 4096 : 64 << 20;
    Wide to, from;
    OK(cuMemAlloc_v2(&to, bytes));
    OK(cuMemAlloc_v2(&from, bytes));
    if (is("default")) stream = NULL;
    for (int index = 0; index < 7; index++) {
        const char *kind = kinds[index];
        KIND("batch") if (!cuMemcpyBatchAsync_v2 || !stream) continue;
        KIND("newer") if (!cuNewerSpin) continue;
        // The first use of a kind can wait for the device.
        feed(kind, to, from, bytes);
        OK(cuCtxSynchronize());
        *word = 0;
        spin(stream, 100, 1);
        start_waiter(wait_for_first_step);
        double end = now() + PATIENCE;
        while (!has_returned && now() < end) feed(kind, to, from, bytes);
        if (!has_returned) puts(kind);
        join_waiter();
        OK(cuCtxSynchronize());
    }
}

// The command has seen only work that ends long before the work that it has not seen.
static void unseen(void) {
    Handle graph, queued_on = stream;
    if (is("default")) queued_on = stream = NULL;
    if (is("blocking")) stream = NULL;
    spin(queued_on, 60, 0);
    if (is("recorded-unseen")) OK(cuEventRecord(event, queued_on));
    OK(cuNewerSpin(queued_on, 200e6, word, 1));
    if (is("event")) OK((is("recorded-unseen") ? cuNewerRecord : cuEventRecord)(event, queued_on));
    start_waiter(wait_for_first_step);
    if (is("add")) hold(queued_on, PATIENCE / 1000);
    if (is("record-again")) OK(cuEventRecord(event, queued_on));
    if (is("destroy")) OK(is("event") ? cuEventDestroy_v2(event) : cuStreamDestroy_v2(queued_on));
    if (is("capture")) OK(cuStreamBeginCapture_v2(queued_on, GLOBAL_CAPTURE));
    join_waiter();
    if (is("capture")) OK(cuStreamEndCapture(queued_on, &graph));
    CHECK(word[1] == 0);
    let_go(1);
    OK(cuCtxSynchronize());
}

// A producer records a shared event again and again, and always has three frames queued.
static void produced(void) {
    struct {
        SharedEvent event;
        _Atomic int is_opening, has_waited, has_quit;
    } *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t consumer = fork();
    alarm(60);
    start();
    if (consumer == 0) {
        while (!shared->is_opening) usleep(1000);
        OK(cuIpcOpenEventHandle(&event, shared->event));
        shared->is_opening = 0;
        for (int round = 0; round < 3; round++) OK(cuEventSynchronize(event));
        CHECK(!shared->has_quit);
        shared->has_waited = 1;
        exit(0);
    }
    Handle frames[3];
    for (int index = 0; index < 3; index++) OK(cuEventCreate(frames + index, UNTIMED));
    OK(cuEventCreate(&event, UNTIMED | INTERPROCESS));
    OK(cuIpcGetEventHandle(&shared->event, event));
    double end = now() + PATIENCE;
    for (int frame = 0; !shared->has_waited && now() < end; frame++) {
        OK(cuEventSynchronize(frames[frame % 3]));
        spin(stream, 20, 1);
        OK(cuEventRecord(event, stream));
        OK(cuEventRecord(frames[frame % 3], stream));
        if (frame == 3) shared->is_opening = 1;
        if (frame <= 3 || shared->is_opening) end = now() + PATIENCE;
    }
    shared->has_quit = 1;
    OK(cuStreamSynchronize(stream));
    int status;
    CHECK(wait(&status) == consumer && status == 0);
}

static const char *copy_kind;
static unsigned pageable, *pinned;

static void download(void) {
    const char *kind = copy_kind;
    Copy2d copy = {{.memory_type = ON_DEVICE, .device = on_device, .pitch = 4},
                   {.memory_type = ON_HOST, .host = &pageable, .pitch = 4}, 4, 1};
    KIND("pageable") OK(cuMemcpyDtoH_v2(&pageable, on_device, 4));
    KIND("async") OK(cuMemcpyDtoHAsync_v2(&pageable, on_device, 4, NULL));
    KIND("2d") OK(cuMemcpy2D_v2(&copy));
    KIND("pinned") {
        OK(cuMemcpyDtoH_v2(pinned, on_device, 4));
        pageable = *pinned;
    }
}

// Frees the memory, or sets its first word to 2, which its second word is already.
static void change_memory(void) {
    if (is("free")) OK(cuMemFree_v2(on_device));
    if (is("fill")) OK(cuMemsetD32_v2(on_device, 2, 1));
    if (is("copy")) OK(cuMemcpyDtoDAsync_v2(on_device, on_device + 4, 4, NULL));
    if (is("newer")) OK(cuNewerSpin(NULL, 0, (int *)on_device, 2));
}

// Prints the value that each kind of blocking copy read, when its source changed after it began.
static void source_changed(void) {
    const char *kinds[] = {"pageable", "pinned", "async", "2d"};
    OK(cuMemHostAlloc(&pinned, 4, 0));
    for (int index = 0; index < 4; index++) {
        copy_kind = kinds[index];
        OK(cuMemAlloc_v2(&on_device, 64));
        OK(cuMemsetD32Async(on_device, 2, 2, NULL));
        download();
        pageable = 0;
        OK(cuMemsetD32Async(on_device, 1, 1, NULL));
        spin(NULL, 150, 1);
        start_waiter(download);
        change_memory();
        join_waiter();
        printf("%s %u\n", copy_kind, pageable);
    }
}

static void upload(void) { OK(cuMemcpyHtoD_v2(on_device, pinned, 4)); }

// Work that is queued during a blocking upload comes after it.
static void target_changed(void) {
    OK(cuMemHostAlloc(&pinned, 4, 0));
    *pinned = 1;
    upload();
    OK(cuMemsetD32Async(on_device, 2, 2, NULL));
    OK(cuMemsetD32Async(on_device, 0, 1, NULL));
    spin(NULL, 150, 1);
    start_waiter(upload);
    change_memory();
    join_waiter();
    OK(cuMemcpyDtoH_v2(&pageable, on_device, 4));
    printf("%u\n", pageable);
}

static _Atomic int is_held_up, is_destroyed;

// This has a limit, since the thread may hold a lock that the destroying thread needs.
static void hold_up(int signal) {
    is_held_up = signal;
    for (double end = now() + 200; !is_destroyed && now() < end;) usleep(1000);
}

static void held_up(void) {
    signal(SIGUSR1, hold_up);
    spin(stream, 400, 1);
    OK(cuEventRecord(event, stream));
    start_waiter(wait_for_first_step);
    pthread_kill(waiter, SIGUSR1);
    while (!is_held_up && !has_returned) usleep(1000);
    OK(is("event") ? cuEventDestroy_v2(event) : cuStreamDestroy_v2(stream));
    is_destroyed = 1;
    join_waiter();
}

int main(int count, char **given) {
    arguments = given;
    SCENARIO("produced") return produced(), finish();
    start();
    SCENARIO("fed") fed();
    SCENARIO("unseen") unseen();
    SCENARIO("source-changed") source_changed();
    SCENARIO("target-changed") target_changed();
    SCENARIO("held-up") held_up();
    return finish();
}
