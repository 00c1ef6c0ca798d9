// What the two C programs share.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    if (!(condition)) printf("line %d: %s (%d)\n", __LINE__, #condition, cudaGetLastError()), exit(1)
#define OK(call) CHECK((call) == 0)

static cudaStream_t stream, other;
static cudaEvent_t event;
// The second is mapped host memory.
static int *data, *pinned;

__global__ void store(int *to, int value) { *to = value; }

// It reads only after 0.1 ms, which is what hides a race with the writer.
__global__ void slow_copy(int *to, const volatile int *from) {
    for (long long began = clock64(); clock64() - began < 200000;) {}
    *to = *from;
}

static void follow(cudaStream_t follower, cudaStream_t leader) {
    OK(cudaEventRecord(event, leader));
    OK(cudaStreamWaitEvent(follower, event));
}

static void start() {
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    OK(cudaMalloc(&data, 64));
    OK(cudaMallocHost(&pinned, 64));
}
