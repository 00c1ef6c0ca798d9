// Races that stay hidden while the device is quick. The variation "mended" adds the missing wait.
#include "scenario.h"

enum { ROUNDS = 8 };

static Handle other;
static int *pinned;

static void follow(Handle follower, Handle leader) {
    OK(cuEventRecord(event, leader));
    OK(cuStreamWaitEvent(follower, event, 0));
}

static void download(Handle in) { OK(cuMemcpyDtoHAsync_v2(pinned, on_device, 4, in)); }

// The other stream reads what the fill writes. The launches around the fill are innocent.
static void fill_and_read(int value) {
    spin(stream, 0, 0);
    OK(cuMemsetD32Async(on_device, value, 1, stream));
    if (is("mended")) follow(other, stream);
    spin(stream, 0, 0);
    spin(other, 0.2, 0);
    download(other);
}

static void between_streams(int round) {
    fill_and_read(round);
    OK(cuCtxSynchronize());
    CHECK(*pinned == round);
}

// Waits for what the stream had before the copy, and then for long enough that a copy has ended.
static void wait_too_early(void) {
    if (is("mended")) OK(cuEventRecord(event, stream));
    OK(cuEventSynchronize(event));
    for (double began = now(); now() < began + 0.1;) {}
    // The simulated device moves only during a call.
    cuStreamQuery(other);
}

static void early_read(int round) {
    OK(cuMemsetD32Async(on_device, round, 1, stream));
    OK(cuEventRecord(event, stream));
    download(stream);
    wait_too_early();
    CHECK(*pinned == round);
}

static void early_reuse(int round) {
    *pinned = round;
    OK(cuEventRecord(event, stream));
    OK(cuMemcpyHtoDAsync_v2(on_device, pinned, 4, stream));
    wait_too_early();
    *pinned = 0;
    OK(cuStreamSynchronize(stream));
    OK(cuMemcpyDtoH_v2(pinned, on_device, 4));
    CHECK(*pinned == round);
}

// With "updated", the race is in a graph that only ever updates an executable.
static void in_a_graph(int round) {
    static Handle executable;
    Handle graph;
    OK(cuStreamBeginCapture_v2(stream, GLOBAL_CAPTURE));
    follow(other, stream);
    OK(cuMemsetD32Async(on_device, round, 1, stream));
    if (is("mended")) follow(other, stream);
    spin(other, 0.2, 0);
    download(other);
    follow(stream, other);
    OK(cuStreamEndCapture(stream, &graph));
    if (executable && is("updated")) OK(cuGraphExecUpdate_v2(executable, graph, &(UpdateResult){}));
    else OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    OK(cuGraphLaunch(executable, stream));
    OK(cuStreamSynchronize(stream));
    CHECK(*pinned == round || round == 1);
}

int main(int count, char **given) {
    arguments = given;
    start();
    OK(cuStreamCreate(&other, NON_BLOCKING_STREAM));
    OK(cuMemHostAlloc(&pinned, 4, 0));
    OK(cuMemsetD32Async(on_device, 0, 1, stream));
    OK(cuCtxSynchronize());
    for (int round = 1; round <= ROUNDS; round++) {
        SCENARIO("between-streams") between_streams(round);
        SCENARIO("early-read") early_read(round);
        SCENARIO("early-reuse") early_reuse(round);
        SCENARIO("in-a-graph") in_a_graph(round);
    }
    return finish();
}
