// Correct programs with features that the simulated driver lacks. The arguments name them.
#include "common.cuh"

#include <cooperative_groups.h>
#include <cuda.h>
#include <unistd.h>
#include <vector>

#if CUDART_VERSION < 13000
#define cudaGraphAddNode cudaGraphAddNode_v2
#endif

constexpr int ROUNDS = 16;

__global__ void add(int *total) { atomicAdd(total, 1); }

__global__ void add_early(int *total) {
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
#endif
    *(volatile int *)total += 1;
}

__global__ void add_together(int *total) {
    cooperative_groups::this_grid().sync();
    if (blockIdx.x == 0 && threadIdx.x == 0) atomicAdd(total, 1);
}

__global__ void spin_until_set(volatile int *flag) {
    for (long long began = clock64(); !*flag;) {
        if (clock64() - began > 8000000000) __trap();
    }
}

static void expect(int total) {
    OK(cudaGetLastError());
    OK(cudaStreamSynchronize(stream));
    OK(cudaMemcpyAsync(pinned, data, 4, cudaMemcpyDeviceToHost, stream));
    OK(cudaMemsetAsync(data, 0, 4, stream));
    OK(cudaStreamSynchronize(stream));
    CHECK(*pinned == total);
}

static void launch_early(cudaStream_t in, int *total) {
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 1, 0, in, &early, 1};
    OK(cudaLaunchKernelEx(&config, add_early, total));
}

// Captures one launch, and then whatever `branches` queues in the two streams.
template <typename Branches> static cudaGraph_t forked(Branches branches) {
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add<<<1, 1, 0, stream>>>(data);
    follow(other, stream);
    branches();
    follow(stream, other);
    OK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

static void add_in_both() {
    add<<<1, 1, 0, stream>>>(data);
    add<<<1, 1, 0, other>>>(data);
}

// The program must see the same nodes and edges afterwards.
static cudaGraphExec_t instantiated(cudaGraph_t graph, unsigned long long flags = 0) {
    auto shape = [graph] {
        size_t nodes = 16, edges = 16;
        std::vector<CUgraphNode> all(48);
        std::vector<CUgraphEdgeData> kinds(16);
        OK(cuGraphGetNodes(graph, &all[0], &nodes));
        OK(cuGraphGetEdges_v2(graph, &all[16], &all[32], &kinds[0], &edges));
        return all;
    };
    cudaGraphExec_t executable;
    auto before = shape();
    OK(cudaGraphInstantiate(&executable, graph, flags));
    CHECK(shape() == before);
    return executable;
}

static void replay(cudaGraphExec_t executable, int each) {
    for (int round = 0; round < ROUNDS; round++) OK(cudaGraphLaunch(executable, stream));
    expect(ROUNDS * each);
}

static void early_start() {
    for (int round = 0; round < 200; round++) launch_early(stream, data);
    expect(200);
    replay(instantiated(forked([] {
        launch_early(stream, data);
        launch_early(stream, data);
        launch_early(other, data + 1);
    })), 3);
}

static void cooperative() {
    int multiprocessors, each;
    OK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, add_together, 1024, 0));
    auto both = [&] {
        void *arguments[] = {&data};
        add<<<1, 1, 0, other>>>(data);
        OK(cudaLaunchCooperativeKernel((void *)add_together, multiprocessors * each, 1024, arguments, 0, stream));
    };
    for (int round = 0; round < ROUNDS; round++) both();
    follow(stream, other);
    expect(2 * ROUNDS);
    replay(instantiated(forked(both)), 3);
}

// The update is captured by other code, and the program's own handles still edit the executable.
static void edits() {
    cudaGraph_t graph = forked(add_in_both);
    cudaGraphExec_t executable = instantiated(graph), second = instantiated(graph);
    cudaGraphExecUpdateResultInfo result;
    cudaGraphNode_t nodes[3], added;
    size_t count = 3;
    OK(cudaGraphGetNodes(graph, nodes, &count));
    OK(cudaGraphNodeSetEnabled(second, nodes[2], 0));
    replay(second, 2);
    OK(cudaGraphExecUpdate(executable, forked([] {
        add<<<2, 1, 0, other>>>(data);
        add<<<3, 1, 0, stream>>>(data);
    }), &result));
    replay(executable, 6);
    cudaGraph_t clone;
    OK(cudaGraphClone(&clone, graph));
    OK(cudaGraphExecUpdate(executable, clone, &result));
    OK(cudaGraphExecUpdate(executable, graph, &result));
    replay(executable, 3);
    cudaKernelNodeParams parameters;
    OK(cudaGraphKernelNodeGetParams(nodes[1], &parameters));
    OK(cudaGraphAddKernelNode(&added, graph, nodes, 1, &parameters));
    cudaGraphExec_t grown = instantiated(graph);
    parameters.gridDim.x = 5;
    OK(cudaGraphExecKernelNodeSetParams(grown, added, &parameters));
    replay(grown, 8);
}

static void device_launch() {
    cudaGraphExec_t executable = instantiated(forked(add_in_both), cudaGraphInstantiateFlagDeviceLaunch);
    OK(cudaGraphUpload(executable, stream));
    replay(executable, 3);
}

static void device_updatable() {
    replay(instantiated(forked([] {
        cudaLaunchAttribute updatable = {cudaLaunchAttributeDeviceUpdatableKernelNode};
        updatable.val.deviceUpdatableKernelNode.deviceUpdatable = 1;
        cudaLaunchConfig_t config = {1, 1, 0, stream, &updatable, 1};
        OK(cudaLaunchKernelEx(&config, add, data));
        add<<<1, 1, 0, other>>>(data);
    })), 3);
}

static void conditional() {
    cudaGraph_t graph = forked(add_in_both), body;
    cudaGraphNode_t node;
    cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
    OK(cudaGraphConditionalHandleCreate(&parameters.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
    parameters.conditional.size = 1;
    OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters));
    body = parameters.conditional.phGraph_out[0];
    OK(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    add<<<1, 1, 0, stream>>>(data);
    OK(cudaStreamEndCapture(stream, &body));
    replay(instantiated(graph), 4);
}

static void green_graph() {
    CUdevResource whole, share;
    CUdevResourceDesc description;
    CUgreenCtx green;
    unsigned groups = 1;
    cudaStream_t kept[] = {stream, other};
    OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevSmResourceSplitByCount(&share, &groups, &whole, nullptr, 0, 8));
    OK(cuDevResourceGenerateDesc(&description, &share, 1));
    OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    OK(cuGreenCtxStreamCreate(&other, green, CU_STREAM_NON_BLOCKING, 0));
    cudaGraphExec_t executable = instantiated(forked(add_in_both));
    cudaGraphExecUpdateResultInfo result;
    replay(executable, 3);
    OK(cudaGraphExecUpdate(executable, forked(add_in_both), &result));
    replay(executable, 3);
    stream = kept[0], other = kept[1];
}

// A kernel holds the stream, as nvbench's does, and then a host function.
static void holds() {
    static volatile int *flag = pinned + 1;
    add<<<1, 1, 0, stream>>>(data);
    expect(1);
    for (int launches : {990, 1010}) {
        *flag = 0;
        if (launches == 990) spin_until_set<<<1, 1, 0, stream>>>(flag);
        else OK(cudaLaunchHostFunc(stream, [](void *) { while (!*flag) usleep(100); }, nullptr));
        for (int left = launches; left > 0; left--) add<<<1, 1, 0, stream>>>(data);
        *flag = 1;
        expect(launches);
    }
}

int main(int count, char **arguments) {
#define FEATURE(name) if (strcmp(*given, #name) == 0) name()
    start();
    OK(cudaMemsetAsync(data, 0, 64, stream));
    expect(0);
    alarm(15);
    for (char **given = arguments + 1; *given; given++) {
        FEATURE(early_start);
        FEATURE(cooperative);
        FEATURE(edits);
        FEATURE(device_launch);
        FEATURE(device_updatable);
        FEATURE(conditional);
        FEATURE(green_graph);
        FEATURE(holds);
    }
}
