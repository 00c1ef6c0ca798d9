#include <cuda.h>

/* Makes `stream` wait for an event from Rust, and gives Rust a new event behind that wait. */
CUresult consumer_follow(CUstream stream, CUevent from_rust, CUevent *to_rust) {
    CUresult result = cuStreamWaitEvent(stream, from_rust, 0);
    if (result == CUDA_SUCCESS) result = cuEventCreate(to_rust, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS) result = cuEventRecord(*to_rust, stream);
    return result;
}
