//! A -sys crate with a C library of its own, which shares events with cuda-event.

use cuda_event_sys::{CUevent, CUresult, CUstream};

unsafe extern "C" {
    pub fn consumer_follow(stream: CUstream, from_rust: CUevent, to_rust: *mut CUevent)
    -> CUresult;
}

/// Makes the examples in the manual doc tests. ci/peers has the page that needs other crates.
macro_rules! pages {
    ($($name:ident: $file:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../../", $file))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    benchmark: "docs/benchmark.md",
    errors: "docs/errors.md",
    graphs: "docs/graphs.md",
    hangs: "docs/hangs.md",
    opencl: "docs/opencl.md",
    processes: "docs/processes.md",
    profiler: "docs/profiler.md",
    waiting: "docs/waiting.md",
}
