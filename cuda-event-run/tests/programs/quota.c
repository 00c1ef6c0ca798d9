// A preloaded library of the kind that clusters use to share out a GPU. It exports some of the
// driver's names, answers `dlsym` with them, and passes each call on to the driver.
#include "checks.h"
#include "driver.h"

#include <dlfcn.h>

typedef void *LookUp(void *, const char *);
static _Atomic int launches, waits;

static LookUp *real_dlsym(void) {
    LookUp *found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return found ? found : dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
}

#define REAL(name) ((__typeof__(name) *)real_dlsym()(dlopen("libcuda.so.1", RTLD_NOW), #name))

int cuInit(int flags) { return REAL(cuInit)(flags); }

int cuCtxGetCurrent(Handle *context) { return REAL(cuCtxGetCurrent)(context); }

int cuEventRecord(Handle event, Handle stream) { return REAL(cuEventRecord)(event, stream); }

int cuLaunchKernel(Handle kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared,
                   Handle stream, void **parameters, void **extra) {
    launches++;
    return REAL(cuLaunchKernel)(kernel, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra);
}

int cuStreamSynchronize(Handle stream) {
    waits++;
    return REAL(cuStreamSynchronize)(stream);
}

void *dlsym(void *library, const char *name) {
#define OWN(function) if (strcmp(name, #function) == 0) return function
    OWN(cuInit);
    OWN(cuCtxGetCurrent);
    OWN(cuEventRecord);
    OWN(cuLaunchKernel);
    OWN(cuStreamSynchronize);
    return real_dlsym()(library, name);
}

__attribute__((destructor)) static void print_counts(void) {
    if (launches) printf("%d launches and %d waits\n", launches, waits);
}
