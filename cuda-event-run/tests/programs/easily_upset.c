// Correct programs that a careless delay would break.
#include "scenario.h"

#include <pthread.h>

enum { ROUNDS = 8, UPDATE_FAILURE = 910, NODE_TYPE_CHANGED = 3 };
// With the hold, these fill a stream.
enum { LAUNCHES_THAT_FIT = 1019 };

static Handle other;

static void follow(Handle follower, Handle leader) {
    OK(cuEventRecord(event, leader));
    OK(cuStreamWaitEvent(follower, event, 0));
}

static void steps(Handle in) {
    for (int step = 1; step <= ROUNDS; step++) {
        spin(in, 0, step);
        OK(cuStreamSynchronize(in));
        CHECK(*word == step);
    }
}

// The alarm has not had to let go, so no call has blocked.
static void let_go_in_time(volatile int *held) {
    CHECK(held[1] == 0);
    alarm(0);
    held[1] = 1;
}

static void full_behind_a_hold(void) {
    steps(stream);
    hold(stream, 5);
    if (is("indirectly")) follow(other, stream);
    for (int left = LAUNCHES_THAT_FIT; left > 0; left--) spin(is("indirectly") ? other : stream, 0, 7);
    let_go_in_time(word);
    OK(cuCtxSynchronize());
    CHECK(*word == 7);
}

// A delay that loaded its kernel now would wait for the hold.
static void beside_a_hold(void) {
    Handle primary = context, held = stream, fresh;
    volatile int *held_word = word;
    if (is("green")) OK(cuGreenCtxStreamCreate(&other, new_green_context(), NON_BLOCKING_STREAM, 0));
    if (is("context")) {
        Handle module;
        OK(cuCtxCreate_v2(&fresh, 0, 0));
        OK(cuModuleLoadData(&module, kernels_text()));
        OK(cuModuleGetFunction(&kernel, module, "spin"));
        OK(cuStreamCreate(&other, NON_BLOCKING_STREAM));
        OK(cuCtxSetCurrent(primary));
    }
    hold(held, 5);
    Wide loads = simCount ? simCount("cuModuleLoadData") : 0;
    if (is("context")) OK(cuCtxSetCurrent(fresh));
    steps(other);
    // The simulated driver's loads do not wait, so they are counted.
    CHECK(!simCount || simCount("cuModuleLoadData") == loads + is("context"));
    let_go_in_time(held_word);
    OK(cuStreamSynchronize(held));
}

static void new_contexts(void) {
    for (int round = 0; round < 2; round++) {
        steps(stream);
        OK(cuDevicePrimaryCtxReset_v2(0));
        start();
    }
    steps(stream);
}

static void green_contexts(void) {
    for (int round = 0; round < 2; round++) {
        Handle green = new_green_context(), converted;
        OK(cuGreenCtxStreamCreate(&other, green, NON_BLOCKING_STREAM, 0));
        steps(other);
        OK(cuCtxFromGreenCtx(&converted, green));
        OK(cuCtxSetCurrent(converted));
        steps(LEGACY);
        OK(cuCtxSetCurrent(context));
        OK(cuStreamDestroy_v2(other));
        OK(cuGreenCtxDestroy(green));
    }
}

// Two branches, and then a kernel that stores `value`. Each `shape` is other code.
typedef enum { KERNELS, WITH_FILL, WITH_ALLOCATION } Shape;

static Handle captured(int value, Shape shape, Handle nodes[5]) {
    Handle graph;
    Wide memory;
    size_t count = 5;
    OK(cuStreamBeginCapture_v2(stream, GLOBAL_CAPTURE));
    if (shape == WITH_ALLOCATION) OK(cuMemAllocAsync(&memory, 4, stream));
    follow(other, stream);
    if (shape == WITH_FILL) OK(cuMemsetD32Async(on_device, 0, 1, other));
    else spin(other, 0, 0);
    spin(stream, 0, 0);
    follow(stream, other);
    spin(stream, 0, value);
    if (shape == WITH_ALLOCATION) OK(cuMemFreeAsync(memory, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphGetNodes(graph, nodes, &count));
    return graph;
}

static void check_replay(Handle executable, Handle graph, size_t nodes, int value) {
    size_t count;
    OK(cuGraphGetNodes(graph, NULL, &count));
    OK(cuGraphLaunch(executable, stream));
    OK(cuStreamSynchronize(stream));
    CHECK(count == nodes && *word == value);
}

static void edited_graphs(void) {
    Handle nodes[5], others[5], executable, graph = captured(1, KERNELS, nodes);
    UpdateResult result;
    Wide no_time = 0;
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    check_replay(executable, graph, 3, 1);
    for (int value = 2; value < ROUNDS; value += 2) {
        KernelNode edited = {kernel, {1, 1, 1, 1, 1, 1}, 0, (void *[]){&no_time, &word, &value}};
        OK(cuGraphExecKernelNodeSetParams(executable, nodes[2], &edited));
        check_replay(executable, graph, 3, value);
        Handle update = captured(value + 1, KERNELS, others);
        OK(cuGraphExecUpdate_v2(executable, update, &result));
        check_replay(executable, update, 3, value + 1);
        OK(cuGraphDestroy(update));
    }
    CHECK(cuGraphExecUpdate_v2(executable, captured(0, WITH_FILL, others), &result) == UPDATE_FAILURE);
    CHECK(result.reason == NODE_TYPE_CHANGED && result.node == others[0]);
}

static void allocating_graph(void) {
    Handle nodes[5], executable, graph = captured(1, WITH_ALLOCATION, nodes);
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int round = 0; round < ROUNDS; round++) check_replay(executable, graph, 5, 1);
}

static void *launch_in_own_stream(void *steps) {
    Handle own;
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&own, NON_BLOCKING_STREAM));
    for (size_t left = (size_t)steps; left > 0; left--) {
        spin(own, 0, 0);
        OK(cuMemsetD32Async(on_device + (size_t)steps, 0, 1, own));
        OK(cuStreamSynchronize(own));
    }
    return NULL;
}

static void threads(void) {
    pthread_t all[4];
    for (size_t at = 0; at < 4; at++) pthread_create(all + at, 0, launch_in_own_stream, (void *)(20 + 4 * at));
    for (size_t at = 0; at < 4; at++) pthread_join(all[at], NULL);
}

int main(int count, char **given) {
    arguments = given;
    start();
    OK(cuStreamCreate(&other, NON_BLOCKING_STREAM));
    SCENARIO("full-behind-a-hold") full_behind_a_hold();
    SCENARIO("beside-a-hold") beside_a_hold();
    SCENARIO("new-contexts") new_contexts();
    SCENARIO("green-contexts") green_contexts();
    SCENARIO("edited-graphs") edited_graphs();
    SCENARIO("allocating-graph") allocating_graph();
    SCENARIO("threads") threads();
    return finish();
}
