//! Asks which addresses a graph's allocation node stands for.
//!
//! The bindings do not have this call, so it is looked up here.

use crate::cuda::check_driver;
use crate::error::Result;
use crate::sys::{CUdeviceptr, CUgraphNode, CUresult};
use std::ops::Range;

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Default)]
struct Parameters {
    pool_and_access: [u64; 13],
    bytes: u64,
    address: CUdeviceptr,
}

type GetParameters = unsafe extern "system" fn(CUgraphNode, *mut Parameters) -> CUresult;

/// Where the driver cannot be asked, any address may be the node's.
///
/// # Safety
///
/// It must be an allocation node of a valid graph, which no other thread uses.
pub(super) unsafe fn addresses(node: CUgraphNode) -> Result<Range<CUdeviceptr>> {
    let Some(get_parameters) = entry_point() else { return Ok(0..CUdeviceptr::MAX) };
    let mut parameters = Parameters::default();
    // SAFETY: the caller vouches for the node, and the pointer is to a local.
    check_driver("cuGraphMemAllocNodeGetParams", unsafe { get_parameters(node, &mut parameters) })?;
    Ok(parameters.address..parameters.address.saturating_add(parameters.bytes))
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn entry_point() -> Option<GetParameters> {
    // SAFETY: the names are C strings, and the symbol has that type in cuda.h. The bindings keep
    // the library loaded.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if driver.is_null() {
            return None;
        }
        let symbol = libc::dlsym(driver, c"cuGraphMemAllocNodeGetParams".as_ptr());
        libc::dlclose(driver);
        std::mem::transmute::<*mut libc::c_void, Option<GetParameters>>(symbol)
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
fn entry_point() -> Option<GetParameters> {
    None
}
