// A short job, which can reach the driver in several ways and can be built as a plugin.
// It prints what its waits cost, and then the path of each driver that is loaded.
#include "checks.h"
#include "driver.h"

#include <dlfcn.h>
#include <link.h>

#ifdef DRIVER_FILE
#define CALL(name) ((__typeof__(name) *)dlsym(dlopen(DRIVER_FILE, RTLD_NOW), #name))
#else
#define CALL(name) name
#endif

static int print_if_driver(struct dl_phdr_info *library, size_t size, void *unused) {
    if (strstr(library->dlpi_name, "/libcuda.so")) puts(library->dlpi_name);
    return 0;
}

int job(void) {
    Handle context, module, kernel;
    volatile int *word;
    OK(CALL(cuInit)(0));
    OK(CALL(cuDevicePrimaryCtxRetain)(&context, 0));
    OK(CALL(cuCtxSetCurrent)(context));
    OK(CALL(cuModuleLoadData)(&module, kernels_text()));
    OK(CALL(cuModuleGetFunction)(&kernel, module, "spin"));
    OK(CALL(cuMemHostAlloc)(&word, 4, MAPPED));
    Usage before = usage_so_far();
    for (int step = 1; step <= 4; step++) {
        Wide nanoseconds = 30e6;
        void *parameters[] = {&nanoseconds, &word, &step};
        OK(CALL(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL));
        OK(CALL(cuStreamSynchronize)(NULL));
        CHECK(*word == step);
    }
    print_usage_since(before);
    return dl_iterate_phdr(print_if_driver, NULL);
}

int main(void) { return job(); }
