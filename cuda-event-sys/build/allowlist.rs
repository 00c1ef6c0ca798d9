//! What is bound. Functions are named by entry point, which pins each to one ABI.

/// Driver entry points that CUDA 12.2 has.
pub const DRIVER: &str = "
    cuInit cuDriverGetVersion cuGetErrorName cuGetErrorString
    cuDeviceGet cuDeviceGetCount cuDeviceGetName cuDeviceGetAttribute
    cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxReset_v2
    cuDevicePrimaryCtxGetState cuDevicePrimaryCtxSetFlags_v2
    cuCtxCreate_v2 cuCtxDestroy_v2 cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuCtxSetCurrent
    cuCtxGetCurrent cuCtxGetDevice cuCtxGetFlags cuCtxGetId cuCtxSynchronize
    cuCtxGetStreamPriorityRange cuCtxGetLimit cuCtxSetLimit
    cuStreamCreate cuStreamCreateWithPriority cuStreamDestroy_v2 cuStreamGetCtx cuStreamGetFlags
    cuStreamGetId cuStreamGetPriority cuStreamQuery cuStreamSynchronize cuStreamWaitEvent
    cuStreamWaitValue32_v2 cuStreamWriteValue32_v2 cuStreamWaitValue64_v2 cuStreamWriteValue64_v2
    cuStreamBatchMemOp_v2
    cuStreamBeginCapture_v2 cuStreamEndCapture cuStreamIsCapturing cuStreamGetCaptureInfo_v2
    cuThreadExchangeStreamCaptureMode
    cuEventCreate cuEventRecord cuEventRecordWithFlags cuEventQuery cuEventSynchronize
    cuEventDestroy_v2 cuIpcGetEventHandle cuIpcOpenEventHandle
    cuGraphCreate cuGraphDestroy cuGraphGetNodes cuGraphNodeGetType cuGraphAddEmptyNode
    cuGraphClone cuGraphChildGraphNodeGetGraph cuGraphMemcpyNodeGetParams cuGraphMemsetNodeGetParams
    cuGraphMemAllocNodeGetParams cuGraphInstantiateWithFlags cuGraphLaunch cuGraphExecDestroy
    cuUserObjectCreate cuUserObjectRelease cuGraphRetainUserObject
    cuGraphAddEventRecordNode cuGraphEventRecordNodeGetEvent cuGraphEventRecordNodeSetEvent
    cuGraphAddEventWaitNode cuGraphEventWaitNodeGetEvent cuGraphEventWaitNodeSetEvent
    cuGraphExecEventRecordNodeSetEvent cuGraphExecEventWaitNodeSetEvent
    cuMemAlloc_v2 cuMemFree_v2 cuMemAllocAsync cuMemFreeAsync cuMemGetInfo_v2
    cuMemAllocHost_v2 cuMemHostAlloc cuMemFreeHost cuMemHostGetDevicePointer_v2
    cuMemHostRegister_v2 cuMemHostUnregister cuPointerGetAttribute
    cuMemcpyHtoD_v2 cuMemcpyDtoH_v2 cuMemcpyDtoD_v2
    cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2
    cuMemsetD8Async cuMemsetD32Async
    cuModuleLoadData cuModuleUnload cuModuleGetFunction cuLaunchKernel cuLaunchKernelEx
    cuLaunchHostFunc
";

/// Newer driver entry points, resolved at run time even when linking, each with any older entry
/// point that has the same signature.
pub const NEWER_DRIVER: &[&[&str]] = &[
    &["cuEventElapsedTime_v2", "cuEventElapsedTime"],
    &["cuStreamGetCtx_v2"],
    &["cuCtxRecordEvent"],
    &["cuCtxWaitEvent"],
    &["cuGreenCtxRecordEvent"],
    &["cuGreenCtxWaitEvent"],
];

/// Runtime entry points whose signature is the same in CUDA 12 and 13.
pub const RUNTIME: &str = "
    cudaGetDeviceCount cudaGetDevice cudaSetDevice cudaDeviceSynchronize cudaDeviceReset
    cudaDriverGetVersion cudaRuntimeGetVersion
    cudaGetLastError cudaPeekAtLastError cudaGetErrorName cudaGetErrorString
    cudaStreamCreate cudaStreamCreateWithFlags cudaStreamCreateWithPriority cudaStreamDestroy
    cudaStreamQuery cudaStreamSynchronize cudaStreamWaitEvent
    cudaStreamBeginCapture cudaStreamEndCapture cudaStreamIsCapturing
    cudaThreadExchangeStreamCaptureMode
    cudaEventCreate cudaEventCreateWithFlags cudaEventRecord cudaEventRecordWithFlags
    cudaEventQuery cudaEventSynchronize cudaEventDestroy cudaEventElapsedTime
    cudaIpcGetEventHandle cudaIpcOpenEventHandle
    cudaGraphCreate cudaGraphDestroy cudaGraphInstantiate cudaGraphLaunch cudaGraphExecDestroy
    cudaGraphAddEventRecordNode cudaGraphEventRecordNodeGetEvent cudaGraphEventRecordNodeSetEvent
    cudaGraphAddEventWaitNode cudaGraphEventWaitNodeGetEvent cudaGraphEventWaitNodeSetEvent
    cudaGraphExecEventRecordNodeSetEvent cudaGraphExecEventWaitNodeSetEvent
    cudaMalloc cudaFree cudaMallocHost cudaHostAlloc cudaFreeHost
    cudaMemcpy cudaMemcpyAsync cudaMemsetAsync cudaLaunchKernel cudaLaunchHostFunc
";

/// Enums that the functions take as plain integers.
pub const FLAG_TYPES: &str = "CU(ctx|event|event_record|event_wait|stream|streamWaitValue|streamWriteValue|userObject)_flags";

/// Structs whose fields are not in every toolkit. No size that a caller sees depends on them.
pub const OPAQUE_TYPES: &str =
    "CU(memPoolProps|memAccessDesc|launchAttribute|.*MemOpAtomicReductionParams)_st";

/// Macro constants.
pub const CONSTANTS: &str = "CUDA_VERSION|CUDART_VERSION|(CU|CUDA)_IPC_HANDLE_SIZE\
    |CU_MEMHOST(ALLOC|REGISTER)_(PORTABLE|DEVICEMAP)|cudaHostAlloc(Default|Portable|Mapped)\
    |cudaEvent(Default|BlockingSync|DisableTiming|Interprocess)\
    |cudaEvent(Record|Wait)(Default|External)|cudaStream(Default|NonBlocking)";
