//! Kernels to time: spins of known length, and real ones.

use super::libraries::{self, call};
use crate::gpu::{Gpu, Result};
use cuda_event::{Stream, sys};
use libloading::Library;
use std::ffi::c_void;
use std::ptr::{from_mut, null_mut};
use std::time::Duration;
use support::cuda;

const WORDS: usize = 1 << 25;
const WORKSPACE_BYTES: usize = 32 << 20;
/// `CUBLAS_OP_T`, `CUDA_R_16BF`, `CUBLAS_COMPUTE_32F` and `CUBLAS_GEMM_DEFAULT`.
const TRANSPOSED: i32 = 1;
const BFLOAT16: i32 = 14;
const COMPUTE_IN_F32: i32 = 68;
const ANY_ALGORITHM: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workload {
    SpinMicroseconds(u64),
    Elementwise {
        words: u32,
    },
    Axpy {
        floats: i32,
    },
    DotProduct {
        floats: i32,
    },
    /// Weighted by a vector, which makes it cuBLAS's GEMV.
    RowSums {
        size: i32,
    },
    Gemm {
        size: i32,
    },
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::SpinMicroseconds(length) => write!(f, "spin of {length} µs"),
            Self::Elementwise { words } => write!(f, "elementwise on {words} words"),
            Self::Axpy { floats } => write!(f, "AXPY of {floats} floats"),
            Self::RowSums { size } => write!(f, "row sums of {size} by {size} floats"),
            Self::DotProduct { floats } => write!(f, "dot product of {floats} floats"),
            Self::Gemm { size } => write!(f, "bf16 GEMM of {size}"),
        }
    }
}

/// A stream with what the workloads need. It lives until the process ends.
pub struct Launcher {
    pub stream: Stream,
    gpu: &'static Gpu,
    stir: sys::CUfunction,
    cublas: &'static Library,
    /// cuBLAS's handles, which take scalars on the host and on the device.
    handles: [*mut c_void; 2],
    input: u64,
    output: u64,
    unused: u64,
}

fn allocate(bytes: usize) -> Result<u64> {
    let mut address = 0;
    // SAFETY: the pointer is to a local.
    unsafe { cuda!(cuMemAlloc(&mut address, bytes)) }?;
    Ok(address)
}

impl Launcher {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        support::make_current(&gpu.ctx)?;
        let (stream, cublas) =
            (Stream::non_blocking(&gpu.ctx)?, libraries::open("libcublas.so.13")?);
        let (input, output) = (allocate(4 * WORDS)?, allocate(4 * WORDS)?);
        // Random numbers near 1 and -1, as pairs of bf16 or as f32: zeros would draw less power.
        let mut random = fastrand::Rng::with_seed(1);
        let numbers: Vec<u32> =
            (0..WORDS).map(|_| random.u32(..) & 0x807f_807f | 0x3f00_3f00).collect();
        let mut handles = [null_mut(); 2];
        // SAFETY: the sizes are those allocated, and the signatures are those in cublas_api.h.
        unsafe {
            cuda!(cuMemcpyHtoD(input, numbers.as_ptr().cast(), 4 * WORDS))?;
            for (pointer_mode, handle) in (0..).zip(&mut handles) {
                call!(cublas, cublasCreate_v2(handle => *mut *mut c_void))?;
                let (handle, workspace) = (*handle, allocate(WORKSPACE_BYTES)?);
                call!(cublas, cublasSetStream_v2(handle => *mut c_void, stream.as_raw() => sys::CUstream))?;
                call!(cublas, cublasSetPointerMode_v2(handle => *mut c_void, pointer_mode => i32))?;
                call!(cublas, cublasSetWorkspace_v2(
                    handle => *mut c_void, workspace => u64, WORKSPACE_BYTES => usize
                ))?;
            }
        }
        Ok(Self {
            stream,
            gpu,
            stir: gpu.kernels.function(c"stir")?,
            cublas,
            handles,
            input,
            output,
            unused: allocate(4 * WORDS)?,
        })
    }

    /// Writes more than twice the H100's L2 cache, as one activity.
    pub fn overwrite_the_cache(&self) -> Result {
        // SAFETY: the buffer has that size.
        Ok(unsafe { cuda!(cuMemsetD8Async(self.unused, 0, 4 * WORDS, self.stream.as_raw())) }?)
    }

    pub fn launch(&self, workload: Workload) -> Result {
        let Self { ref stream, gpu, cublas, input, mut output, .. } = *self;
        let [host_scalars, device_scalars] = self.handles;
        let second_input = input + 2 * WORDS as u64;
        match workload {
            Workload::SpinMicroseconds(length) => {
                Ok(gpu.kernels.spin(stream, Duration::from_micros(length))?)
            }
            Workload::Elementwise { words } => {
                assert!(words as usize <= WORDS);
                let mut rounds = 1u32;
                let arguments = &mut [from_mut(&mut output).cast(), from_mut(&mut rounds).cast()];
                // SAFETY: these are the kernel's arguments, and the buffer has a word for each thread.
                Ok(unsafe { gpu.kernels.launch(stream, self.stir, (words / 256, 256), arguments) }?)
            }
            Workload::DotProduct { floats } => {
                assert!(floats as usize <= WORDS / 2);
                // SAFETY: each half of the input has that many, and the signature is cuBLAS's.
                unsafe {
                    call!(cublas, cublasSdot_v2(
                        device_scalars => *mut c_void, floats => i32,
                        input => u64, 1 => i32, second_input => u64, 1 => i32, output => u64
                    ))
                }
            }
            Workload::Axpy { floats } => {
                assert!(floats as usize <= WORDS);
                // SAFETY: as above.
                unsafe {
                    call!(cublas, cublasSaxpy_v2(
                        host_scalars => *mut c_void, floats => i32, &1.0 => *const f32,
                        input => u64, 1 => i32, output => u64, 1 => i32
                    ))
                }
            }
            Workload::RowSums { size } => {
                assert!((size * size) as usize <= WORDS / 2);
                // SAFETY: as above.
                unsafe {
                    call!(cublas, cublasSgemv_v2(
                        host_scalars => *mut c_void, TRANSPOSED => i32, size => i32, size => i32,
                        &1.0 => *const f32, input => u64, size => i32, second_input => u64, 1 => i32,
                        &0.0 => *const f32, output => u64, 1 => i32
                    ))
                }
            }
            Workload::Gemm { size } => {
                assert!((size * size) as usize <= WORDS);
                // SAFETY: as above.
                unsafe {
                    call!(cublas, cublasGemmEx(
                        host_scalars => *mut c_void, 0 => i32, 0 => i32,
                        size => i32, size => i32, size => i32, &1.0 => *const f32,
                        input => u64, BFLOAT16 => i32, size => i32,
                        second_input => u64, BFLOAT16 => i32, size => i32, &0.0 => *const f32,
                        output => u64, BFLOAT16 => i32, size => i32,
                        COMPUTE_IN_F32 => i32, ANY_ALGORITHM => i32
                    ))
                }
            }
        }
    }
}
