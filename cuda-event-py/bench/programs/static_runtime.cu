// A C program with the static runtime, as ../run.py drives it. It knows nothing of cuda-event.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

namespace kernels {
__device__ void spin(unsigned long long nanoseconds) {
    unsigned long long began, now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(began));
    do asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    while (now - began < nanoseconds);
}

__global__ void count(int *total, unsigned long long nanoseconds) {
    spin(nanoseconds);
    *total += 1;
}

template <int SECONDS> __global__ void stuck() { spin(SECONDS * 1000000000ull); }
}

static int *total;
static cudaStream_t stream;

static double seconds_on(clockid_t clock) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void queue(int workload) {
    cudaStream_t streams[] = {stream, 0, cudaStreamPerThread, stream, stream};
    for (int launch = 0; launch < (workload == 4 ? 200 : 1); launch++) {
        kernels::count<<<1, 1, 0, streams[workload]>>>(total, workload < 3 ? 1000000 : 0);
    }
}

static cudaError_t wait(int workload) {
    int copy;
    if (workload == 0) return cudaDeviceSynchronize();
    if (workload == 1) return cudaMemcpy(&copy, total, sizeof copy, cudaMemcpyDeviceToHost);
    return cudaStreamSynchronize(workload == 2 ? cudaStreamPerThread : stream);
}

static void measure(int workload, double seconds) {
    double waited = 0, cpu = 0;
    int steps = 0;
    queue(workload);
    wait(workload);
    double began = seconds_on(CLOCK_MONOTONIC);
    for (; seconds_on(CLOCK_MONOTONIC) - began < seconds; steps++) {
        queue(workload);
        waited -= seconds_on(CLOCK_MONOTONIC);
        cpu -= seconds_on(CLOCK_THREAD_CPUTIME_ID);
        wait(workload);
        cpu += seconds_on(CLOCK_THREAD_CPUTIME_ID);
        waited += seconds_on(CLOCK_MONOTONIC);
    }
    printf("> %d %f %f %f\n", steps, seconds_on(CLOCK_MONOTONIC) - began, waited, cpu);
}

static void print_output(int workload) {
    int copy;
    cudaMemset(total, 0, sizeof *total);
    cudaDeviceSynchronize();
    queue(workload);
    cudaError_t waited = wait(workload);
    cudaMemcpy(&copy, total, sizeof copy, cudaMemcpyDeviceToHost);
    printf("> %d, %s\n", copy, cudaGetErrorName(waited));
}

static int hang(bool in_graph) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    if (in_graph) cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    kernels::count<<<1, 1, 0, stream>>>(total, 0);
    kernels::stuck<5><<<1, 1, 0, stream>>>();
    kernels::count<<<1, 1, 0, stream>>>(total, 0);
    if (in_graph) {
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&executable, graph, 0);
        cudaGraphLaunch(executable, stream);
    }
    puts("waiting");
    return cudaStreamSynchronize(stream);
}

int main(int count, char **arguments) {
    setlinebuf(stdout);
    if (getenv("BLOCKING_FLAG")) cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync);
    cudaMalloc(&total, sizeof *total);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    if (count == 3) return hang(strcmp(arguments[2], "graph") == 0);
    puts("> 1 ms, cudaDeviceSynchronize;1 ms, cudaMemcpy;1 ms, the per-thread stream;"
         "launches: an empty kernel and a wait;launches: 200 empty kernels and a wait");
    int workload;
    double seconds;
    while (scanf("%d %lf", &workload, &seconds) == 2) {
        seconds > 0 ? measure(workload, seconds) : print_output(workload);
    }
    return cudaDeviceReset();
}
