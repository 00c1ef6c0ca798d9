//! A -sys crate with a C library of its own, which shares events with cuda-event.

use cuda_event_sys::{CUevent, CUresult, CUstream};

unsafe extern "C" {
    pub fn consumer_follow(stream: CUstream, from_rust: CUevent, to_rust: *mut CUevent)
    -> CUresult;
}
