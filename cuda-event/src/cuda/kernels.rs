//! Loads and launches our own small kernels, which write their results to mapped memory.

use super::context::Context;
use super::driver::{Handle, MappedPages, Relaxed, is};
use super::stream::BorrowedStream;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{CUdeviceptr, CUfunction, CUlaunchConfig, CUresult};
use std::ffi::{CStr, CString, c_void};
use std::ptr::{from_mut, null_mut};
use std::sync::Arc;

/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`
const MAY_START_EARLY: u32 = 6;

/// A `CUlaunchAttribute` whose value is a number. The bindings hide its union, which every
/// toolkit changes.
#[repr(C, align(8))]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: u32,
    unused: [u32; 15],
}

pub(crate) struct Kernel(Handle<CUfunction>);

/// When a kernel may start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum KernelStart {
    AfterEarlierWork,
    /// By programmatic dependent launch. The kernel must wait for the earlier work itself.
    Early,
}

/// A module's kernels, and the memory that they write to. Graphs that we cannot see may use both,
/// so they are never freed, and go with their context.
pub(crate) struct Module<const KERNELS: usize> {
    pub kernels: [Kernel; KERNELS],
    pub pages: Arc<MappedPages>,
}

impl<const KERNELS: usize> Module<KERNELS> {
    /// Loads a new copy of `ptx`, and maps at least `bytes`. This can wait for the device.
    pub fn load(
        context: &Context,
        ptx: &str,
        names: [&CStr; KERNELS],
        bytes: usize,
    ) -> Result<Self> {
        let ptx = CString::new(ptx).expect("our PTX has no NUL");
        let _entered = context.enter()?;
        let _relaxed = Relaxed::enter()?;
        let mut module = null_mut();
        // SAFETY: the image is a C string, and a live context is current.
        unsafe { driver!(cuModuleLoadData(&mut module, ptx.as_ptr().cast())) }
            .map_err(explain_ptx)?;
        let mut kernels = names.map(|_| Kernel(Handle(null_mut())));
        let found = kernels.iter_mut().zip(names).try_for_each(|(Kernel(kernel), name)| {
            // SAFETY: the module is loaded, and the pointer is to a local.
            unsafe { driver!(cuModuleGetFunction(&mut kernel.0, module, name.as_ptr())) }
        });
        let pages = found.and_then(|()| context.map_pages(bytes)).inspect_err(|_| {
            // SAFETY: none of its kernels was launched, and they are dropped here.
            let _ = unsafe { driver!(cuModuleUnload(module)) };
        })?;
        Ok(Self { kernels, pages })
    }
}

impl Kernel {
    /// Launches one thread. Its parameters are the addresses, and then `tag` if it takes one.
    ///
    /// # Safety
    ///
    /// The kernel and the stream must be of one context, and the addresses must be what the kernel
    /// expects, for as long as it runs.
    pub unsafe fn launch(
        &self,
        stream: BorrowedStream<'_>,
        start: KernelStart,
        addresses: &mut [CUdeviceptr],
        tag: Option<u32>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for it.
        unsafe { self.launch_grid(stream, start, (1, 1), addresses, tag) }
    }

    /// Launches `blocks` of `threads`.
    ///
    /// # Safety
    ///
    /// As for `launch`, for each of the threads.
    pub unsafe fn launch_grid(
        &self,
        stream: BorrowedStream<'_>,
        start: KernelStart,
        (blocks, threads): (u32, u32),
        addresses: &mut [CUdeviceptr],
        mut tag: Option<u32>,
    ) -> Result<()> {
        let _entered = stream.enter_context()?;
        let addresses = addresses.iter_mut().map(|address| from_mut(address).cast());
        let mut list: Vec<*mut c_void> =
            addresses.chain(tag.as_mut().map(|tag| from_mut(tag).cast())).collect();
        let mut early =
            LaunchAttribute { id: MAY_START_EARLY, padding: 0, value: 1, unused: [0; 15] };
        let config = CUlaunchConfig {
            gridDimX: blocks,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: stream.as_raw(),
            attrs: from_mut(&mut early).cast(),
            numAttrs: (start == KernelStart::Early).into(),
        };
        // SAFETY: the caller vouches for the handles and the parameters.
        unsafe { driver!(cuLaunchKernelEx(&config, self.0.0, list.as_mut_ptr(), null_mut())) }
    }
}

fn explain_ptx(error: Error) -> Error {
    let cannot_compile = [
        CUresult::CUDA_ERROR_INVALID_PTX,
        CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
        CUresult::CUDA_ERROR_JIT_COMPILATION_DISABLED,
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
        CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU,
    ];
    if !cannot_compile.into_iter().any(|code| is(&error, code)) {
        return error;
    }
    let advice = "the driver could not compile this crate's small kernels; unset \
                  CUDA_DISABLE_PTX_JIT, and check that the driver's libnvidia-ptxjitcompiler is \
                  installed, in a container too";
    error.explained(ErrorKind::Unsupported, advice)
}

#[test]
fn our_launch_attribute_has_the_drivers_layout() {
    use std::alloc::Layout;
    assert_eq!(Layout::new::<LaunchAttribute>(), Layout::new::<crate::sys::CUlaunchAttribute>());
}
