// What the programs of scenarios share. The first argument names a scenario, and the rest vary it.
#include "checks.h"
#include "driver.h"

#include <signal.h>

static char **arguments;
static Handle context, kernel, stream, event;
static Wide on_device;
// Kernels store into the first word. A hold ends when the second is set.
static volatile int *word;

#define SCENARIO(name) if (strcmp(arguments[1], name) == 0)

static inline int is(const char *variation) {
    for (char **given = arguments + 2; *given; given++) {
        if (strcmp(*given, variation) == 0) return 1;
    }
    return 0;
}

// Keeps a stream busy, and then stores `value` in the word.
static inline void spin(Handle in, double milliseconds, int value) {
    Wide nanoseconds = milliseconds * 1e6;
    void *parameters[] = {&nanoseconds, &word, &value};
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, in, parameters, NULL));
}

static inline void enter(Handle entered) {
    Handle module;
    OK(cuCtxSetCurrent(context = entered));
    OK(cuModuleLoadData(&module, kernels_text()));
    OK(cuModuleGetFunction(&kernel, module, "spin"));
    OK(cuStreamCreate(&stream, is("blocking") ? BLOCKING_STREAM : NON_BLOCKING_STREAM));
    OK(cuEventCreate(&event, UNTIMED));
    OK(cuMemAlloc_v2(&on_device, 64));
    OK(cuMemHostAlloc(&word, 64, MAPPED));
    word[0] = word[1] = 0;
    // A kernel's first launch can wait for the device, so it must not come behind other work.
    spin(stream, 0, 0);
    OK(cuStreamSynchronize(stream));
}

static inline void start(void) {
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    enter(context);
}

static inline Handle new_green_context(void) {
    enum { MULTIPROCESSORS = 1, DEFAULT_STREAM = 1 };
    Wide whole[64] = {0}, share[64] = {0};
    unsigned groups = 1;
    Handle description, green;
    OK(cuDeviceGetDevResource(0, whole, MULTIPROCESSORS));
    OK(cuDevSmResourceSplitByCount(share, &groups, whole, NULL, 0, 8));
    OK(cuDevResourceGenerateDesc(&description, share, 1));
    OK(cuGreenCtxCreate(&green, description, 0, DEFAULT_STREAM));
    return green;
}

static inline void let_go(int signal) { word[1] = signal; }

// Holds a stream until `let_go` is called, which an alarm does if nothing else has.
static inline void hold(Handle held, int seconds) {
    signal(SIGALRM, let_go);
    alarm(seconds);
    OK(cuStreamWaitValue32_v2(held, word + 1, 1, 0));
}

static inline int finish(void) {
    CHECK(!simCount || simCount("stale handles") == 0);
    CHECK(!simCount || simCount("events used after their context") == 0);
    return 0;
}
