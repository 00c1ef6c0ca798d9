//! Says what each of the driver's entry points does, as far as the command cares.
//!
//! The rules end with two that match any name. So a call that a newer toolkit adds is taken to
//! queue work if it has a stream, and otherwise to be able to block.

/// Each rule has a pattern for an entry point's name, without `_ptsz` or `_ptds`, and an expression
/// for its `Effect`. The first rule that matches counts. An empty expression means no wrapper.
///
/// `{0}` stands for the first argument, and `{CUevent}` for the first argument of that type.
/// `{stream}` is the stream argument, or else the default stream, as this entry point reads null.
pub const RULES: &[(&str, &str)] = &[
    ("cuInit", "Starts"),
    ("cuGetProcAddress(_v2)?", "LooksUp { name: {0}, found: {1} }"),
    // Waits and polls.
    ("cuStreamSynchronize", "WaitsForStream({stream})"),
    ("cuEventSynchronize", "WaitsForEvent({0})"),
    ("cuCtxSynchronize", "WaitsForContext(null_mut())"),
    ("cuCtxSynchronize_v2", "WaitsForContext({0})"),
    ("cuStreamQuery", "PollsStream({stream})"),
    ("cuEventQuery", "PollsEvent({0})"),
    // Work.
    ("cuLaunchKernelEx", "Effect::launch({0}.cast(), {1}, {default})"),
    ("cuLaunch(Kernel|CooperativeKernel|Grid|GridAsync)?", "Queues({stream}, Kernel({0}))"),
    ("cuGraphLaunch", "Queues({stream}, Graph({0}))"),
    ("cuMemcpyDtoH_v2", "Queues({stream}, Request::download({2}))"),
    ("cuMemcpyHtoD_v2", "Queues({stream}, Request::upload({2}))"),
    ("cuMemcpy(Async)?", "Queues({stream}, Request::copy_to({0}, {2}))"),
    ("cuMemcpyDtoHAsync_v2", "Queues({stream}, Request::copy_to({0} as u64, {2}))"),
    ("cuMemcpy.*", "Queues({stream}, Copy)"),
    ("cuMemset.*", "Queues({stream}, Fill)"),
    ("cuLaunchHostFunc.*|cuStreamAddCallback", "Queues({stream}, HostFunction)"),
    ("cuStreamWaitEvent", "Queues({stream}, Wait({CUevent}))"),
    ("cuEventRecord", "Queues({stream}, Record { event: {0}, is_external: false })"),
    ("cuEventRecordWithFlags", "Queues({stream}, Record { event: {0}, is_external: {2} != 0 })"),
    // Streams and captures.
    ("cuStreamCreate.*", "CreatesStream { made: {0}, flags: {1} }"),
    ("cuGreenCtxStreamCreate", "CreatesStream { made: {0}, flags: {2} }"),
    ("cuStreamDestroy.*", "DestroysStream({stream})"),
    ("cuStreamBegin(Capture|Recapture).*", "BeginsCapture({stream})"),
    ("cuStreamEndCapture.*", "EndsCapture({stream})"),
    // Graphs.
    ("cuGraphInstantiate.*", "Instantiates { made: {0}, graph: {1} }"),
    ("cuGraphExecUpdate", "Effect::update({0}, {1}, {2}, 0..1)"),
    ("cuGraphExecUpdate_v2", "Effect::update({0}, {1}, {2}.cast(), 1..3)"),
    ("cuGraphDestroy", "DestroysGraph({0})"),
    // Events.
    ("cuEventCreate", "CreatesEvent { made: {0}, flags: {1} }"),
    ("cuIpcOpenEventHandle", "ImportsEvent({0})"),
    ("cuEventDestroy.*", "DestroysEvent({0})"),
    ("cu(Green)?CtxRecordEvent", "RecordsUnseen({CUevent})"),
    ("cuGraph.*EventRecordNode(SetEvent)?", "RecordsUnseen({CUevent})"),
    (
        "cuGraph(AddNode|NodeSetParams|ExecNodeSetParams)(_v.)?",
        "Effect::set_node({*mut CUgraphNodeParams})",
    ),
    // Contexts and code.
    ("cuCtx(Destroy.*|Detach)", "Ends(Ending::Context({0}))"),
    ("cuGreenCtxDestroy", "Ends(Ending::Green({0}))"),
    ("cuDevicePrimaryCtxReset.*", "Ends(Ending::Reset({0}))"),
    ("cuDevicePrimaryCtxRelease.*", "Ends(Ending::Release({0}))"),
    ("cuDevicePrimaryCtxRetain|cuGreenCtxCreate", "ClaimsPrimary({CUdevice})"),
    ("cuLibraryGetKernel", "GetsKernel({0})"),
    ("cu(Module|Library)Unload", "UnloadsCode"),
    (
        "cuMemFree(Host|_v2)?|cuMemHostUnregister|cuIpcCloseMemHandle|cu(Mipmapped)?ArrayDestroy\
         |cuModuleLoad.*|cuFuncLoad|cuCtxSetLimit",
        "DrainsContext",
    ),
    // These can load code, which waits for the device.
    ("cu(Module|Kernel)GetFunction|cu(Module|Library)Get(Global|Managed|Module).*", "MayBlock"),
    // A fault does not make these fail.
    (
        "cuGet.*|cu(Driver|Device)Get.*|cuCtx(Get|Set|Push|Pop)Current.*|cuThreadExchange.*\
         |cu(TexRef|SurfRef|Param|Link|Logs|Coredump|UserObject).*",
        "",
    ),
    // These only read or describe something, and programs make many of them.
    (
        ".*Get[A-Z].*|.*Is[A-Z].*|cu(Occupancy|TensorMap).*\
         |cuStream(Set|Copy)Attributes?|cuStreamUpdateCapture.*|cuEventElapsedTime.*",
        "Reads",
    ),
    (".*", "Queues({CUstream}, Other)"),
    (".*", "MayBlock"),
];

/// The entry points that the command calls for itself.
pub const OWN_CALLS: &str = "
    cuCtxFromGreenCtx cuCtxGetCurrent cuCtxGetDevice
    cuCtxGetFlags cuCtxPopCurrent_v2 cuCtxPushCurrent_v2 cuDevicePrimaryCtxGetState
    cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxRetain cuDriverGetVersion cuEventCreate
    cuEventQuery cuEventRecord cuFuncGetName cuKernelGetName cuPointerGetAttributes cuStreamGetCtx
    cuStreamGetCtx_v2 cuStreamIsCapturing cuThreadExchangeStreamCaptureMode
    cuGraphAddDependencies cuGraphAddKernelNode cuGraphDestroyNode cuGraphGetNodes
    cuGraphNodeGetDependencies cuGraphNodeGetDependencies_v2 cuGraphNodeGetType cuLaunchKernel
    cuModuleGetFunction cuModuleLoadData cuStreamGetCaptureInfo_v2 cuStreamSynchronize
";
