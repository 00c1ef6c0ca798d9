//! What your CUDA library would do: load kernels, allocate memory and capture graphs.
//!
//! Copy it along with an example. The tests and benchmarks use it as the crate in ci/support.

#![allow(dead_code)]

use cuda_event::{AsStream, Context, Error, sys};
use std::ffi::{CStr, CString, c_void};
use std::ptr::{from_mut, null_mut};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// Calls the driver, and names the call in any error. Use it inside `unsafe`.
#[macro_export]
macro_rules! cuda {
    ($function:ident($($argument:expr),*)) => {
        cuda_event::check_driver(stringify!($function), cuda_event::sys::$function($($argument),*))
    };
}

/// Runs `calls` with `context` current, as raw driver calls need.
pub fn inside<T>(context: &Context, calls: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    // SAFETY: the context is alive until it is popped below.
    unsafe { cuda!(cuCtxPushCurrent(context.as_raw())) }?;
    let output = calls();
    // SAFETY: this pops what was pushed above.
    unsafe { cuda!(cuCtxPopCurrent(&mut null_mut())) }.and(output)
}

pub fn device_name() -> Result<String, Error> {
    let mut name = [0u8; 256];
    // SAFETY: the buffer is longer than the size that is given.
    unsafe { cuda!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, 0)) }?;
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into())
}

pub fn is_simulated() -> bool {
    device_name().is_ok_and(|name| name.starts_with("Simulated"))
}

/// The kernels of kernels.ptx. They stay loaded for the life of the context.
pub struct Kernels {
    context: Context,
    module: sys::CUmodule,
    spin: sys::CUfunction,
}

// SAFETY: the driver's handles work on any thread.
unsafe impl Send for Kernels {}
// SAFETY: as for `Send`.
unsafe impl Sync for Kernels {}

impl Kernels {
    pub fn load(context: &Context) -> Result<Self, Error> {
        let ptx = CString::new(include_str!("kernels.ptx")).unwrap_or_default();
        let mut kernels = Self { context: context.clone(), module: null_mut(), spin: null_mut() };
        // SAFETY: the image is a C string.
        inside(context, || unsafe {
            cuda!(cuModuleLoadData(&mut kernels.module, ptx.as_ptr().cast()))
        })?;
        kernels.spin = kernels.function(c"spin")?;
        Ok(kernels)
    }

    pub fn function(&self, name: &CStr) -> Result<sys::CUfunction, Error> {
        let mut function = null_mut();
        // SAFETY: the module is loaded.
        inside(&self.context, || unsafe {
            cuda!(cuModuleGetFunction(&mut function, self.module, name.as_ptr()))
        })?;
        Ok(function)
    }

    /// # Safety
    ///
    /// The arguments must be the kernel's, and stay valid for it.
    pub unsafe fn launch(
        &self,
        stream: impl AsStream,
        function: sys::CUfunction,
        (blocks, threads): (u32, u32),
        arguments: &mut [*mut c_void],
    ) -> Result<(), Error> {
        let (stream, arguments) = (stream.as_stream().as_raw(), arguments.as_mut_ptr());
        // SAFETY: the caller vouches for the arguments.
        inside(&self.context, || unsafe {
            cuda!(cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                arguments,
                null_mut()
            ))
        })
    }

    /// Keeps the stream busy for `time`.
    pub fn spin(&self, stream: impl AsStream, time: Duration) -> Result<(), Error> {
        self.spin_then(stream, time, 0, 0)
    }

    /// Keeps the stream busy for `time`, then stores `value` in `word`.
    pub fn store(
        &self,
        stream: impl AsStream,
        time: Duration,
        word: &Word,
        value: u32,
    ) -> Result<(), Error> {
        self.spin_then(stream, time, word.address(), value)
    }

    fn spin_then(
        &self,
        stream: impl AsStream,
        time: Duration,
        mut address: u64,
        mut value: u32,
    ) -> Result<(), Error> {
        let mut time = time.as_nanos() as u64;
        let arguments = &mut [
            from_mut(&mut time).cast(),
            from_mut(&mut address).cast(),
            from_mut(&mut value).cast(),
        ];
        // SAFETY: these are the kernel's arguments, and freeing a `Word` waits for the device.
        unsafe { self.launch(stream, self.spin, (1, 1), arguments) }
    }

    /// Kills the context.
    pub fn fault(&self, stream: impl AsStream) -> Result<(), Error> {
        // SAFETY: the kernel has no arguments.
        unsafe { self.launch(stream, self.function(c"fault")?, (1, 1), &mut []) }
    }
}

/// Page-locked host memory, at the same address on the device.
pub struct Pinned {
    pub pointer: *mut u32,
    context: Context,
}

// SAFETY: it is plain memory, reached only through the raw pointer.
unsafe impl Send for Pinned {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub fn zeroed(context: &Context, words: usize) -> Result<Self, Error> {
        let mut pointer = null_mut();
        // SAFETY: the new block has room for `words`.
        unsafe {
            inside(context, || {
                cuda!(cuMemHostAlloc(&mut pointer, 4 * words, sys::CU_MEMHOSTALLOC_DEVICEMAP))
            })?;
            pointer.cast::<u32>().write_bytes(0, words);
        }
        Ok(Self { pointer: pointer.cast(), context: context.clone() })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the block is ours, and no kernel uses it once the context is idle.
        let _ = inside(&self.context, || unsafe {
            cuda!(cuCtxSynchronize()).and(cuda!(cuMemFreeHost(self.pointer.cast())))
        });
    }
}

/// One word that a kernel writes and the host reads.
pub struct Word(Pinned);

impl Word {
    pub fn new(context: &Context) -> Result<Self, Error> {
        Pinned::zeroed(context, 1).map(Self)
    }

    pub fn address(&self) -> u64 {
        self.0.pointer as u64
    }

    pub fn get(&self) -> u32 {
        // SAFETY: the word is alive and aligned.
        unsafe { AtomicU32::from_ptr(self.0.pointer) }.load(Ordering::Acquire)
    }
}

/// An executable graph.
pub struct Graph(sys::CUgraphExec);

// SAFETY: any thread may use a graph, if only one does at a time.
unsafe impl Send for Graph {}

impl Graph {
    /// Captures, in global mode, what `queue_work` queues on `stream` and the streams it forks.
    pub fn capture(
        stream: impl AsStream,
        queue_work: impl FnOnce() -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (stream, mut graph, mut executable) =
            (stream.as_stream().as_raw(), null_mut(), null_mut());
        // SAFETY: the stream is borrowed throughout, and the graph is destroyed once.
        unsafe {
            cuda!(cuStreamBeginCapture(
                stream,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
            ))?;
            let queued = queue_work();
            let ended = cuda!(cuStreamEndCapture(stream, &mut graph));
            let made = queued
                .and(ended)
                .and_then(|()| cuda!(cuGraphInstantiate(&mut executable, graph, 0)));
            if !graph.is_null() {
                sys::cuGraphDestroy(graph);
            }
            made.map(|()| Self(executable))
        }
    }

    /// # Safety
    ///
    /// `graph` must be valid. It is destroyed here.
    pub unsafe fn instantiate(graph: sys::CUgraph) -> Result<Self, Error> {
        let mut executable = null_mut();
        // SAFETY: the caller gives the graph away.
        unsafe {
            let made = cuda!(cuGraphInstantiate(&mut executable, graph, 0));
            sys::cuGraphDestroy(graph);
            made.map(|()| Self(executable))
        }
    }

    pub fn launch(&self, stream: impl AsStream) -> Result<(), Error> {
        // SAFETY: both handles are alive.
        unsafe { cuda!(cuGraphLaunch(self.0, stream.as_stream().as_raw())) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and the driver lets running launches finish.
        unsafe { sys::cuGraphExecDestroy(self.0) };
    }
}

/// Makes `context` this thread's current one, as graphs need.
pub fn make_current(context: &Context) -> Result<(), Error> {
    // SAFETY: the driver reports a current context that was later destroyed.
    unsafe { cuda!(cuCtxSetCurrent(context.as_raw())) }
}
