//! The errors that mean that a context has died under its work.

use cuda_event::sys::CUresult;

const CHECK_MEMORY: &str =
    "check that launch's indices and sizes, or run it under compute-sanitizer";
const CHECK_CODE: &str = "run that launch under compute-sanitizer";
const CHECK_MACHINE: &str =
    "the program may not be to blame: look for Xid errors in dmesg, and at nvidia-smi -q";

pub struct FaultKind {
    pub description: &'static str,
    /// What to try next, once the launch is known.
    pub advice: &'static str,
}

impl FaultKind {
    /// Returns `None` for any other result.
    #[inline]
    pub fn of(code: CUresult) -> Option<Self> {
        use CUresult as Code;
        let (description, advice) = match code {
            Code::CUDA_ERROR_ILLEGAL_ADDRESS => ("an illegal address", CHECK_MEMORY),
            Code::CUDA_ERROR_MISALIGNED_ADDRESS => ("a misaligned address", CHECK_MEMORY),
            Code::CUDA_ERROR_INVALID_ADDRESS_SPACE => ("a wrong address space", CHECK_CODE),
            Code::CUDA_ERROR_ASSERT => (
                "a failed assertion",
                "read the assertion's message, and check that launch's inputs",
            ),
            Code::CUDA_ERROR_LAUNCH_FAILED => ("a trap or another failure", CHECK_CODE),
            Code::CUDA_ERROR_ILLEGAL_INSTRUCTION => ("an illegal instruction", CHECK_CODE),
            Code::CUDA_ERROR_INVALID_PC => ("a jump to a bad address", CHECK_CODE),
            Code::CUDA_ERROR_HARDWARE_STACK_ERROR => ("a broken stack", CHECK_CODE),
            Code::CUDA_ERROR_TENSOR_MEMORY_LEAK => ("a leak of tensor memory", CHECK_CODE),
            Code::CUDA_ERROR_LAUNCH_TIMEOUT => {
                ("the display's time limit", "shorten that kernel, or use a GPU with no display")
            }
            Code::CUDA_ERROR_ECC_UNCORRECTABLE => ("an ECC error", CHECK_MACHINE),
            Code::CUDA_ERROR_NVLINK_UNCORRECTABLE => ("an NVLink error", CHECK_MACHINE),
            Code::CUDA_ERROR_CONTAINED => ("an error that the device contained", CHECK_MACHINE),
            Code::CUDA_ERROR_EXTERNAL_DEVICE => ("an error in another device", CHECK_MACHINE),
            Code::CUDA_ERROR_MPS_CLIENT_TERMINATED => {
                ("an order from MPS to stop", "read the MPS server's log")
            }
            _ => return None,
        };
        Some(Self { description, advice })
    }
}
