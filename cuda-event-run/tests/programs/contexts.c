// Programs with several contexts, or with threads that meet a context's or a stream's end.
#include "scenario.h"
#include "waiter.h"

static Handle awaited;
static volatile int *stored;

static void wait_for_the_store(void) {
    OK(cuStreamSynchronize(awaited));
    CHECK(*stored == 7);
}

static void wait_for_the_event(void) { OK(cuEventSynchronize(event)); }

static void free_memory(void) { cuMemFree_v2(on_device); }

static Handle faulty_kernel(void) {
    Handle module, faulty;
    OK(cuModuleLoadData(&module, kernels_text()));
    OK(cuModuleGetFunction(&faulty, module, "fault"));
    return faulty;
}

static void launch(Handle function, Handle in) {
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, in, NULL, NULL));
}

static Handle new_stream(void) {
    Handle made;
    OK(cuStreamCreate(&made, NON_BLOCKING_STREAM));
    return made;
}

static Handle new_context_on_another_device(void) {
    Handle made;
    OK(cuCtxCreate_v2(&made, 0, 1));
    return made;
}

// More work behind a wait makes the command answer it without the driver.
static void wait_with_work_behind(double milliseconds, double behind) {
    spin(awaited = stream, milliseconds, 7);
    stored = word;
    start_waiter(wait_for_the_store);
    spin(awaited, behind, 7);
}

static void fault_elsewhere(void) {
    Handle healthy = context;
    wait_with_work_behind(400, 0);
    enter(new_context_on_another_device());
    launch(faulty_kernel(), stream);
    OK(cuCtxSetCurrent(healthy));
    while (cuStreamQuery(stream) == NOT_READY) {}
    join_waiter();
}

static void reset_behind_a_wait(void) {
    wait_with_work_behind(300, 300);
    OK(cuDevicePrimaryCtxReset_v2(0));
    join_waiter();
}

static void hang_beside_another_context(void) {
    Handle first = context, stuck = stream;
    volatile int *first_word = word;
    enter(new_context_on_another_device());
    spin(stream, 1500, 0);
    OK(cuCtxSetCurrent(first));
    word = first_word;
    hold(stuck, 1);
    OK(cuCtxSynchronize());
}

static void record_again_during_a_hang(void) {
    Handle later = new_stream();
    hold(stream, 1);
    OK(cuEventRecord(event, stream));
    start_waiter(wait_for_the_event);
    spin(later, 1500, 0);
    OK(cuEventRecord(event, later));
    printf("%p\n", stream);
    join_waiter();
}

// The free keeps the command from following the new stream.
static void fault_in_a_destroyed_stream(void) {
    Handle faulty = faulty_kernel(), doomed = new_stream();
    spin(stream, 1000, 0);
    start_waiter(free_memory);
    spin(doomed, 100, 0);
    launch(faulty, doomed);
    OK(cuStreamDestroy_v2(doomed));
    join_waiter();
    CHECK(cuStreamSynchronize(stream) != 0);
}

static void *claim_work_and_release(void *unused) {
    for (int round = 0; round < 500; round++) {
        Handle claimed, own;
        Wide memory;
        OK(cuDevicePrimaryCtxRetain(&claimed, 0));
        OK(cuCtxSetCurrent(claimed));
        OK(cuMemAlloc_v2(&memory, 4));
        OK(cuMemsetD32Async(memory, 0, 1, own = new_stream()));
        OK(cuStreamSynchronize(own));
        OK(cuStreamDestroy_v2(own));
        OK(cuMemFree_v2(memory));
        OK(cuCtxSetCurrent(NULL));
        OK(cuDevicePrimaryCtxRelease_v2(0));
        usleep(round * 7 % 300);
    }
    return unused;
}

int main(int count, char **given) {
    arguments = given;
    SCENARIO("claims") {
        pthread_t other;
        OK(cuInit(0));
        pthread_create(&other, NULL, claim_work_and_release, NULL);
        claim_work_and_release(NULL);
        pthread_join(other, NULL);
        return finish();
    }
    start();
    SCENARIO("fault-elsewhere") fault_elsewhere();
    SCENARIO("reset-behind-a-wait") reset_behind_a_wait();
    SCENARIO("hang-beside-another-context") hang_beside_another_context();
    SCENARIO("record-again-during-a-hang") record_again_during_a_hang();
    SCENARIO("fault-in-a-destroyed-stream") fault_in_a_destroyed_stream();
    return finish();
}
