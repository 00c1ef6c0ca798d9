// The driver's calls. They are declared here so that the programs build with no toolkit.
#include <stddef.h>

typedef void *Handle;
typedef unsigned long long Wide;

enum { NOT_READY = 600 };
enum { BLOCKING_STREAM, NON_BLOCKING_STREAM };
enum { TIMED = 0, BLOCKING_SYNC = 1, UNTIMED = 2, INTERPROCESS = 4 };
enum { GLOBAL_CAPTURE, THREAD_CAPTURE, RELAXED_CAPTURE };
enum { EXTERNAL = 1, SCHED_SPIN = 1, IN_STREAM_ORDER = 1, MAPPED = 2 };
enum { ON_HOST = 1, ON_DEVICE = 2 };
#define LEGACY ((Handle)1)
#define PER_THREAD ((Handle)2)

typedef struct {
    size_t x, y;
    int memory_type;
    void *host;
    Wide device;
    Handle array;
    size_t pitch;
} Plane;

typedef struct {
    Plane from, to;
    size_t width, height;
} Copy2d;

typedef struct {
    int source_order, location_hints[4], flags;
} CopyAttributes;

typedef struct {
    char bytes[64];
} SharedEvent;

typedef struct {
    Handle function;
    int grid_and_block[6], shared_bytes;
    void **parameters, **extra;
} KernelNode;

typedef struct {
    int reason;
    Handle node, from_node;
} UpdateResult;

int cuInit(int);
int cuGetProcAddress_v2(const char *, void *, int, Wide, void *);
int cuDevicePrimaryCtxRetain(Handle *, int);
int cuDevicePrimaryCtxRelease_v2(int);
int cuDevicePrimaryCtxReset_v2(int);
int cuCtxCreate_v2(Handle *, int, int);
int cuCtxDestroy_v2(Handle);
int cuCtxSetCurrent(Handle);
int cuCtxGetCurrent(Handle *);
int cuCtxSynchronize(void);

int cuModuleLoadData(Handle *, const char *);
int cuModuleGetFunction(Handle *, Handle, const char *);
int cuLaunchKernel(Handle, int, int, int, int, int, int, int, Handle, void **, void **);
int cuLaunchKernel_ptsz(Handle, int, int, int, int, int, int, int, Handle, void **, void **);

int cuStreamCreate(Handle *, int);
int cuStreamDestroy_v2(Handle);
int cuStreamQuery(Handle);
int cuStreamSynchronize(Handle);
int cuStreamSynchronize_ptsz(Handle);
int cuStreamWaitEvent(Handle, Handle, int);
int cuStreamWaitValue32_v2(Handle, volatile void *, int, int);

int cuEventCreate(Handle *, int);
int cuEventDestroy_v2(Handle);
int cuEventRecord(Handle, Handle);
int cuEventRecordWithFlags(Handle, Handle, int);
int cuEventQuery(Handle);
int cuEventSynchronize(Handle);
int cuEventElapsedTime(float *, Handle, Handle);
int cuIpcGetEventHandle(SharedEvent *, Handle);
int cuIpcOpenEventHandle(Handle *, SharedEvent);

int cuMemAlloc_v2(Wide *, size_t);
int cuMemAllocAsync(Wide *, size_t, Handle);
int cuMemFreeAsync(Wide, Handle);
int cuMemFree_v2(Wide);
int cuMemHostAlloc(void *, size_t, int);
int cuMemsetD32_v2(Wide, unsigned, size_t);
int cuMemsetD32Async(Wide, unsigned, size_t, Handle);
int cuMemcpyHtoD_v2(Wide, const void *, size_t);
int cuMemcpyDtoH_v2(void *, Wide, size_t);
int cuMemcpyDtoH_v2_ptds(void *, Wide, size_t);
int cuMemcpyDtoD_v2(Wide, Wide, size_t);
int cuMemcpy2D_v2(const Copy2d *);
int cuMemcpyHtoDAsync_v2(Wide, const void *, size_t, Handle);
int cuMemcpyDtoHAsync_v2(void *, Wide, size_t, Handle);
int cuMemcpyDtoDAsync_v2(Wide, Wide, size_t, Handle);
int cuMemcpy2DAsync_v2(const Copy2d *, Handle);
int cuMemcpyPeerAsync(Wide, Handle, Wide, Handle, size_t, Handle);

int cuStreamBeginCapture_v2(Handle, int);
int cuStreamEndCapture(Handle, Handle *);
int cuGraphGetNodes(Handle, Handle *, size_t *);
int cuGraphInstantiateWithFlags(Handle *, Handle, Wide);
int cuGraphExecUpdate_v2(Handle, Handle, UpdateResult *);
int cuGraphExecKernelNodeSetParams(Handle, Handle, const KernelNode *);
int cuGraphLaunch(Handle, Handle);
int cuGraphDestroy(Handle);
int cuGraphExecDestroy(Handle);

// Older drivers lack these.
#define OPTIONAL __attribute__((weak))
OPTIONAL int cuMemcpyBatchAsync_v2(Wide *, Wide *, size_t *, size_t, CopyAttributes *, size_t *,
                                   size_t, Handle);
OPTIONAL int cuCtxRecordEvent(Handle, Handle);
OPTIONAL int cuDeviceGetDevResource(int, void *, int);
OPTIONAL int cuDevSmResourceSplitByCount(void *, unsigned *, void *, void *, int, int);
OPTIONAL int cuDevResourceGenerateDesc(Handle *, void *, int);
OPTIONAL int cuGreenCtxCreate(Handle *, Handle, int, int);
OPTIONAL int cuGreenCtxDestroy(Handle);
OPTIONAL int cuGreenCtxStreamCreate(Handle *, Handle, int, int);
OPTIONAL int cuCtxFromGreenCtx(Handle *, Handle);

// Only the simulated driver has these. The first two stand for the calls of a newer driver.
OPTIONAL int cuNewerSpin(Handle, Wide, volatile int *, int);
OPTIONAL int cuNewerRecord(Handle, Handle);
OPTIONAL Wide simCount(const char *);
