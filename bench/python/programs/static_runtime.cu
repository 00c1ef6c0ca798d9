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

template <int FACTOR> __global__ void mix(int *total) {
    *total = (*total * FACTOR + 1) % 1000003;
}

// It reads at its start and its end, so the total shows a copy that came late or early.
__global__ void read(int *total, const volatile int *value, unsigned long long nanoseconds) {
    *total += *value;
    spin(nanoseconds);
    *total += *value;
}

template <int SECONDS> __global__ void stuck() { spin(SECONDS * 1000000000ull); }
}

// In nanoseconds.
constexpr int US = 1000, MS = 1000 * US;

static int *total;
static cudaStream_t stream;

static double seconds_on(clockid_t clock) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void launch(int launches, int nanoseconds, cudaStream_t on = stream) {
    while (launches--) kernels::count<<<1, 1, 0, on>>>(total, nanoseconds);
}

static void launch_different(int launches) {
    for (; launches > 0; launches -= 4) {
        kernels::mix<2><<<1, 1, 0, stream>>>(total);
        kernels::mix<3><<<1, 1, 0, stream>>>(total);
        kernels::mix<5><<<1, 1, 0, stream>>>(total);
        kernels::mix<7><<<1, 1, 0, stream>>>(total);
    }
}

static cudaError_t wait_for_stream() { return cudaStreamSynchronize(stream); }

static cudaError_t wait_by_copying() {
    int copy;
    return cudaMemcpy(&copy, total, sizeof copy, cudaMemcpyDeviceToHost);
}

namespace overlap {
constexpr int CHUNKS = 12, LENGTH = 1 << 20, BYTES = LENGTH * sizeof(int);
static cudaStream_t side;
static cudaEvent_t copied[2], used[2];
static int *buffers[2], *source, *side_total;

static void set_up() {
    if (side) return;
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    cudaMalloc(&side_total, sizeof *side_total);
    cudaMallocHost(&source, BYTES + CHUNKS * sizeof *source);
    for (int index = 0; source && index < LENGTH + CHUNKS; index++) source[index] = index;
    for (int which = 0; which < 2; which++) {
        cudaMalloc(&buffers[which], BYTES);
        cudaEventCreateWithFlags(&copied[which], cudaEventDisableTiming);
        cudaEventCreateWithFlags(&used[which], cudaEventDisableTiming);
    }
}

// The streams alternate, since that is how kernels overlap when they share a hardware queue.
static void two_kernels() {
    set_up();
    for (int pair = 0; pair < 10; pair++) {
        launch(1, 200 * US);
        kernels::count<<<1, 1, 0, side>>>(side_total, 200 * US);
    }
}

// One buffer is filled while a kernel reads the other.
static void copy_and_kernel() {
    set_up();
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        int which = chunk % 2;
        cudaStreamWaitEvent(side, used[which]);
        cudaMemcpyAsync(buffers[which], source + chunk, BYTES, cudaMemcpyHostToDevice, side);
        cudaEventRecord(copied[which], side);
        cudaStreamWaitEvent(stream, copied[which]);
        kernels::read<<<1, 1, 0, stream>>>(total, buffers[which] + LENGTH - 1, 250 * US);
        cudaEventRecord(used[which], stream);
    }
}

static cudaError_t wait() {
    cudaError_t error = cudaStreamSynchronize(side);
    return error ? error : wait_for_stream();
}
}

struct Workload {
    const char *name;
    void (*queue)();
    cudaError_t (*wait)() = wait_for_stream;
    // If this is set, so many steps are queued before one wait. A stream takes about 1,020.
    int steps_that_overfill = 0;
};

// The sanitizer's check runs the first four.
static const Workload workloads[] = {
    {"1 ms, cudaDeviceSynchronize", [] { launch(1, MS); }, cudaDeviceSynchronize},
    {"1 ms, cudaMemcpy", [] { launch(1, MS, 0); }, wait_by_copying},
    {"1 ms, the per-thread stream", [] { launch(1, MS, cudaStreamPerThread); },
     [] { return cudaStreamSynchronize(cudaStreamPerThread); }},
    {"launches: an empty kernel and a wait", [] { launch(1, 0); }},
    {"launches: 200 empty kernels and a wait", [] { launch(200, 0); }},
    {"launches: 200 of four small kernels and a wait", [] { launch_different(200); }},
    {"launches: 3,000 empty kernels, a 5 ms kernel and a wait",
     [] { launch(3000, 0), launch(1, 5 * MS); }},
    {"full queue: kernels of 100 us", [] { launch(1, 100 * US); }, wait_for_stream, 2500},
    {"full queue: kernels of 1 ms", [] { launch(1, MS); }, wait_for_stream, 1400},
    {"overlap: kernel beside kernel, 2 ms in each stream", overlap::two_kernels, overlap::wait},
    {"overlap: 48 MiB of copies beside 3 ms of kernels", overlap::copy_and_kernel, overlap::wait},
};

// Answers with the error, if any call has failed since the last answer.
static bool has_failed() {
    cudaError_t error = cudaGetLastError();
    if (error) printf("> failed: %s\n", cudaGetErrorName(error));
    return error;
}

static void measure(const Workload &workload, double seconds) {
    double waited = 0, cpu = 0;
    int steps = 0;
    workload.queue();
    workload.wait();
    double began = seconds_on(CLOCK_MONOTONIC);
    for (; seconds_on(CLOCK_MONOTONIC) - began < seconds; steps++) {
        workload.queue();
        waited -= seconds_on(CLOCK_MONOTONIC);
        cpu -= seconds_on(CLOCK_THREAD_CPUTIME_ID);
        workload.wait();
        cpu += seconds_on(CLOCK_THREAD_CPUTIME_ID);
        waited += seconds_on(CLOCK_MONOTONIC);
    }
    double took = seconds_on(CLOCK_MONOTONIC) - began;
    if (!has_failed()) printf("> %d %f %f %f\n", steps, took, waited, cpu);
}

struct Cost {
    double seconds, cpu;
};

static Cost cost_of_queueing(const Workload &workload, int steps) {
    Cost before = {seconds_on(CLOCK_MONOTONIC), seconds_on(CLOCK_PROCESS_CPUTIME_ID)};
    while (steps--) workload.queue();
    return {seconds_on(CLOCK_MONOTONIC) - before.seconds,
            seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before.cpu};
}

// Blocked time and its CPU are what the launches take beyond what they take with room to spare.
static void measure_full_queue(const Workload &workload) {
    // The first launches after a rest are slow.
    const int cold = 50, with_room = 200, steps = workload.steps_that_overfill;
    const int rest = steps - cold - with_room;
    workload.queue();
    workload.wait();
    double began = seconds_on(CLOCK_MONOTONIC);
    cost_of_queueing(workload, cold);
    Cost usual = cost_of_queueing(workload, with_room), full = cost_of_queueing(workload, rest);
    workload.wait();
    double took = seconds_on(CLOCK_MONOTONIC) - began;
    double blocked = full.seconds - usual.seconds * rest / with_room;
    double cpu = full.cpu - usual.cpu * rest / with_room;
    if (!has_failed()) printf("> %d %f %f %f\n", steps, took, blocked, cpu);
}

static void print_output(const Workload &workload) {
    int copy;
    cudaMemset(total, 0, sizeof *total);
    cudaDeviceSynchronize();
    workload.queue();
    // Half of the steps save time, and still overfill the queue with the shorter kernels.
    cost_of_queueing(workload, workload.steps_that_overfill / 2);
    cudaError_t waited = workload.wait();
    cudaMemcpy(&copy, total, sizeof copy, cudaMemcpyDeviceToHost);
    if (!has_failed()) printf("> %d, %s\n", copy, cudaGetErrorName(waited));
}

// This is exact, where the counts in `statm` and `status` may lag by megabytes.
static long resident_kib() {
    char line[256];
    long size = -1;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (file && fgets(line, sizeof line, file)) sscanf(line, "Rss: %ld", &size);
    if (file) fclose(file);
    return size;
}

// Nothing waits until the end, so no wait can be what frees the memory.
static int print_memory() {
    // The first size follows a fifth of a million launches, and each other one a million more.
    for (int size = 0; size <= 10; size++) {
        for (int thousands = 0; thousands < (size ? 1000 : 200); thousands += 2) {
            launch(1000, 0);
            launch_different(1000);
        }
        printf("%ld\n", resident_kib());
    }
    wait_for_stream();
    return cudaGetLastError();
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
    if (count == 2) return print_memory();
    for (const Workload &workload : workloads) {
        printf("%s%s", &workload == workloads ? "> " : ";", workload.name);
    }
    puts("");
    int index;
    double seconds;
    while (scanf("%d %lf", &index, &seconds) == 2) {
        const Workload &workload = workloads[index];
        if (seconds == 0) print_output(workload);
        else if (workload.steps_that_overfill) measure_full_queue(workload);
        else measure(workload, seconds);
    }
    return cudaDeviceReset();
}
