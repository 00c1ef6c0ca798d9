// Waits that must cover work which was not simply launched into the stream that they name.
#include "scenario.h"

enum { STEPS = 4, STEP = 30 };

// The program's own record has long finished when a graph records the event again.
static void graph_records(void) {
    Handle graph, executable;
    OK(cuStreamBeginCapture_v2(stream, GLOBAL_CAPTURE));
    spin(stream, STEP, 1);
    OK(cuEventRecordWithFlags(event, stream, EXTERNAL));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int step = 0; step < STEPS; step++) {
        *word = 0;
        spin(stream, 1, 0);
        OK(cuEventRecord(event, stream));
        if (step % 2) OK(cuEventSynchronize(event));
        OK(cuGraphLaunch(executable, stream));
        OK(cuEventSynchronize(event));
        CHECK(*word == 1);
    }
}

// Launches into one stream and waits for another, or for the whole device if there is none.
static void steps(Handle launched_in, Handle awaited) {
    Usage before = usage_so_far();
    *word = 0;
    for (int step = 1; step <= STEPS; step++) {
        spin(launched_in, STEP, step);
        OK(awaited ? cuStreamSynchronize(awaited) : cuCtxSynchronize());
        CHECK(*word == step);
    }
    print_usage_since(before);
}

static void legacy_covers(void) {
    steps(stream, LEGACY);
    steps(PER_THREAD, LEGACY);
}

// A wait for an idle stream has nothing to do with what the legacy stream has queued.
static void idle_beside_legacy(void) {
    hold(LEGACY, 5);
    OK(cuStreamSynchronize(stream));
    CHECK(word[1] == 0);
    let_go(1);
    OK(cuCtxSynchronize());
}

static void whole_device(void) {
    steps(stream, NULL);
    printf("%llu %llu %llu\n", simCount("cuCtxSynchronize"), simCount("cuCtxRecordEvent"),
           simCount("cuCtxWaitEvent"));
}

static void green_contexts(void) {
    // The second round may be given the first one's handles.
    for (int round = 0; round < 2; round++) {
        Handle green = new_green_context(), its_stream, converted;
        OK(cuGreenCtxStreamCreate(&its_stream, green, NON_BLOCKING_STREAM, 0));
        steps(its_stream, its_stream);
        steps(its_stream, NULL);
        OK(cuCtxFromGreenCtx(&converted, green));
        OK(cuCtxSetCurrent(converted));
        steps(LEGACY, LEGACY);
        OK(cuCtxSetCurrent(context));
        OK(cuStreamDestroy_v2(its_stream));
        OK(cuGreenCtxDestroy(green));
        steps(stream, NULL);
    }
}

static void green_hang(void) {
    OK(cuGreenCtxStreamCreate(&stream, new_green_context(), NON_BLOCKING_STREAM, 0));
    spin(stream, 1200, 1);
    OK(cuStreamSynchronize(stream));
}

// Waits for a stream while another context is current. Only one of the two chose to spin.
static void other_context(void) {
    Handle primary = context, spinning, current;
    OK(cuCtxCreate_v2(&spinning, SCHED_SPIN, 0));
    enter(is("stream-spins") ? spinning : primary);
    Handle other = is("stream-spins") ? primary : spinning;
    Usage before = usage_so_far();
    for (int step = 1; step <= STEPS; step++) {
        OK(cuCtxSetCurrent(context));
        spin(stream, 2 * STEP, step);
        OK(cuCtxSetCurrent(other));
        OK(cuStreamSynchronize(stream));
        OK(cuCtxGetCurrent(&current));
        CHECK(*word == step && current == other);
    }
    print_usage_since(before);
}

int main(int count, char **given) {
    arguments = given;
    start();
    SCENARIO("graph-records") graph_records();
    SCENARIO("legacy-covers") legacy_covers();
    SCENARIO("idle-beside-legacy") idle_beside_legacy();
    SCENARIO("whole-device") whole_device();
    SCENARIO("green-contexts") green_contexts();
    SCENARIO("green-hang") green_hang();
    SCENARIO("other-context") other_context();
    return finish();
}
