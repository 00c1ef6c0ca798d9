//! Turns the driver's and the runtime's codes into errors.

use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::sys::{self, CUresult, cudaError_t};

/// Makes a driver call, unless this is the child of a fork.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        match $crate::os::fork::check(stringify!($function)) {
            Ok(()) => {
                $crate::cuda::driver::check_driver(stringify!($function), $crate::sys::$function($($argument),*))
            }
            Err(forked) => Err(forked),
        }
    };
}

/// Turns the result of a driver call of your own into an [`Error`] that names `call`.
///
/// ```
/// use cuda_event::{ErrorKind, check_driver, sys::CUresult};
///
/// let error = check_driver("cuMemAlloc", CUresult::CUDA_ERROR_OUT_OF_MEMORY).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::OutOfMemory);
/// ```
#[inline]
pub fn check_driver(call: &'static str, code: CUresult) -> Result<(), Error> {
    if code == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(driver_error(call, code)) }
}

/// Turns the result of a runtime call of your own into an [`Error`] that names `call`.
#[inline]
#[doc(alias = "cudaError_t")]
pub fn check_runtime(call: &'static str, code: cudaError_t) -> Result<(), Error> {
    if code == cudaError_t::cudaSuccess {
        return Ok(());
    }
    let (kind, advice) = match code {
        cudaError_t::cudaErrorInsufficientDriver => (
            ErrorKind::DriverTooOld,
            "the driver is missing or older than the runtime; install a newer NVIDIA driver",
        ),
        cudaError_t::cudaErrorSharedObjectInitFailed => (
            ErrorKind::NoDriver,
            "libcudart could not be loaded; add its folder to the loader's path",
        ),
        cudaError_t::cudaErrorVersionTranslation => (
            ErrorKind::Unsupported,
            "the runtime is too old to understand the driver's answer; use a newer toolkit",
        ),
        // The runtime gives its other codes the driver's numbers.
        _ => explain(sys::cudaError_enum(code.0)),
    };
    Err(Error::coded(kind, call, ErrorCode::Runtime(code.0), code.name(), advice))
}

#[cold]
fn driver_error(call: &'static str, code: CUresult) -> Error {
    let (kind, advice) = explain(code);
    let error = Error::coded(kind, call, ErrorCode::Driver(code.0), code.name(), advice);
    if !matches!(kind, ErrorKind::NoDriver | ErrorKind::DriverTooOld) {
        return error;
    }
    match sys::resolve(call) {
        Ok(_) | Err(sys::LoadError::Unknown(_)) => error,
        Err(missing) => error.explained(kind, format!("{missing}; {advice}")),
    }
}

fn explain(code: CUresult) -> (ErrorKind, &'static str) {
    use CUresult as Code;
    match code {
        Code::CUDA_ERROR_SHARED_OBJECT_INIT_FAILED | Code::CUDA_ERROR_STUB_LIBRARY => (
            ErrorKind::NoDriver,
            "install the NVIDIA driver, and keep the toolkit's stubs off the loader's path",
        ),
        Code::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => (
            ErrorKind::NoDriver,
            "libcuda and the kernel module differ in version; restart after a driver upgrade",
        ),
        Code::CUDA_ERROR_SYSTEM_NOT_READY | Code::CUDA_ERROR_FABRIC_NOT_READY => (
            ErrorKind::NoDriver,
            "the driver is not ready; check that the fabric manager is running, and try again",
        ),
        Code::CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND
        | Code::CUDA_ERROR_INSUFFICIENT_LOADER_VERSION
        | Code::CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER => {
            (ErrorKind::DriverTooOld, "the driver is too old for this call; install a newer one")
        }
        Code::CUDA_ERROR_NO_DEVICE | Code::CUDA_ERROR_INVALID_DEVICE => (
            ErrorKind::NoSuchDevice,
            "there is no such device; check nvidia-smi and CUDA_VISIBLE_DEVICES",
        ),
        Code::CUDA_ERROR_OUT_OF_MEMORY => {
            (ErrorKind::OutOfMemory, "free memory, or reuse events instead of creating more")
        }
        Code::CUDA_ERROR_MULTICAST_RESOURCE_FULL => {
            (ErrorKind::OutOfMemory, "the device can bind no more multicast memory; unbind some")
        }
        Code::CUDA_ERROR_NOT_READY => {
            (ErrorKind::NotFinished, "the work has not finished; wait for it first")
        }
        Code::CUDA_ERROR_CONTEXT_IS_DESTROYED | Code::CUDA_ERROR_DEINITIALIZED => (
            ErrorKind::ContextDestroyed,
            "the context was reset or destroyed; drop its objects, and make a new Context",
        ),
        Code::CUDA_ERROR_CAPTURED_EVENT => (ErrorKind::CapturedEvent, CAPTURED),
        Code::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
        | Code::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
        | Code::CUDA_ERROR_STREAM_CAPTURE_ISOLATION
        | Code::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT => {
            (ErrorKind::Capturing, "a graph capture forbids this; end the capture first")
        }
        Code::CUDA_ERROR_GRAPH_RECAPTURE_FAILURE => {
            (ErrorKind::Capturing, "the graph could not be captured again; capture a new one")
        }
        // This is not `ContextDestroyed`, which frees kept values: the stream's work may still run.
        Code::CUDA_ERROR_STREAM_DETACHED => (
            ErrorKind::WrongContext,
            "the stream's green context was destroyed; keep it for as long as its streams are used",
        ),
        Code::CUDA_ERROR_INVALID_VALUE | Code::CUDA_ERROR_INVALID_HANDLE => {
            (ErrorKind::InvalidArgument, "")
        }
        Code::CUDA_ERROR_NOT_SUPPORTED => (ErrorKind::Unsupported, ""),
        // Only the codes that cuda.h calls fatal to the context: kept values are freed on them.
        Code::CUDA_ERROR_ILLEGAL_ADDRESS
        | Code::CUDA_ERROR_LAUNCH_TIMEOUT
        | Code::CUDA_ERROR_ASSERT
        | Code::CUDA_ERROR_HARDWARE_STACK_ERROR
        | Code::CUDA_ERROR_ILLEGAL_INSTRUCTION
        | Code::CUDA_ERROR_MISALIGNED_ADDRESS
        | Code::CUDA_ERROR_INVALID_ADDRESS_SPACE
        | Code::CUDA_ERROR_INVALID_PC
        | Code::CUDA_ERROR_LAUNCH_FAILED
        | Code::CUDA_ERROR_TENSOR_MEMORY_LEAK
        | Code::CUDA_ERROR_MPS_CLIENT_TERMINATED
        | Code::CUDA_ERROR_EXTERNAL_DEVICE
        | Code::CUDA_ERROR_CONTAINED => (
            ErrorKind::DeviceFault,
            "earlier GPU work faulted and the context is lost; \
             find the kernel with compute-sanitizer, and restart the process",
        ),
        _ => (ErrorKind::Other, ""),
    }
}

pub const CAPTURED: &str = "the event was last recorded in a graph capture; \
    use record_external for an event that the host will ask about";

/// Whether the driver answered `code`.
pub fn is(error: &Error, code: CUresult) -> bool {
    error.code() == Some(ErrorCode::Driver(code.0))
}
