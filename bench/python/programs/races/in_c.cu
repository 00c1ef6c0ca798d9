// Races in C, with the static runtime. Its argument is that of rounds.py.
#include "common.cuh"

#include <chrono>

static bool is_mended;

static int last_result() {
    OK(cudaDeviceSynchronize());
    return *pinned;
}

// A plain fill does not block the host, and a non-blocking stream does not wait for it.
static int plain_fill(int value) {
    OK(cudaMemset(data, value, 4));  // unawaited: plain_fill
    if (is_mended) follow(stream, cudaStreamLegacy);
    slow_copy<<<1, 1, 0, stream>>>(pinned, data);
    return last_result() & 0xff;
}

// The wait comes before the record, so it is for the last round's.
static int stale_event(int value) {
    if (!is_mended) OK(cudaStreamWaitEvent(other, event));
    store<<<1, 1, 0, stream>>>(data + 1, 0);
    store<<<1, 1, 0, stream>>>(data, value);  // unawaited: stale_event
    OK(cudaEventRecord(event, stream));
    if (is_mended) OK(cudaStreamWaitEvent(other, event));
    slow_copy<<<1, 1, 0, other>>>(pinned, data);
    return last_result();
}

static int mapped_read(int value) {
    OK(cudaMemsetAsync(data, 0, 4, stream));
    OK(cudaEventRecord(event, stream));
    store<<<1, 1, 0, stream>>>(pinned, value);  // unawaited: mapped_read
    OK(is_mended ? cudaStreamSynchronize(stream) : cudaEventSynchronize(event));
    auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (std::chrono::steady_clock::now() < end) {}
    return *(volatile int *)pinned;
}

// The stream gets the same memory again, while the other may still be reading it.
static int early_free(int value) {
    int *temporary;
    OK(cudaMallocAsync(&temporary, 4, stream));
    store<<<1, 1, 0, stream>>>(temporary, value);
    follow(other, stream);
    OK(cudaMemcpyAsync(data, temporary, 4, cudaMemcpyDeviceToDevice, other));  // unawaited: early_free
    if (is_mended) follow(stream, other);
    OK(cudaFreeAsync(temporary, stream));
    OK(cudaMallocAsync(&temporary, 4, stream));
    slow_copy<<<1, 1, 0, stream>>>(temporary, pinned);
    OK(cudaDeviceSynchronize());
    OK(cudaFreeAsync(temporary, stream));
    OK(cudaMemcpy(pinned, data, 4, cudaMemcpyDeviceToHost));
    return *pinned;
}

// Each round captures again, and updates the first round's executable.
static int updated_graph(int value) {
    static cudaGraphExec_t executable;
    cudaGraph_t graph;
    cudaGraphExecUpdateResultInfo result;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    follow(other, stream);
    store<<<1, 1, 0, stream>>>(data, value);  // unawaited: updated_graph
    if (is_mended) follow(other, stream);
    slow_copy<<<1, 1, 0, other>>>(pinned, data);
    follow(stream, other);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(executable ? cudaGraphExecUpdate(executable, graph, &result) : cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphDestroy(graph));
    OK(cudaGraphLaunch(executable, stream));
    return last_result();
}

int main(int count, char **arguments) {
#define RACE(name) {#name, name}
    struct {
        const char *name;
        int (*run)(int);
    } races[] = {RACE(plain_fill), RACE(stale_event), RACE(mapped_read), RACE(early_free), RACE(updated_graph)};
    is_mended = strcmp(arguments[1], "mended") == 0;
    start();
    for (auto race : races) {
        for (int value = 0; value <= 8 && (is_mended || strcmp(arguments[1], race.name) == 0); value++) {
            OK(cudaDeviceSynchronize());
            CHECK(race.run(value) == value || value == 0);
        }
    }
}
