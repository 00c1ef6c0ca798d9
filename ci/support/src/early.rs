//! A kernel that may start before the one ahead of it has ended, which needs Hopper or later.

use crate::source::{Word, inside};
use cuda_event::{Context, Error, Stream, sys};
use std::ffi::CString;
use std::ptr::{from_mut, null_mut};
use std::time::Duration;

/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`
const MAY_START_EARLY: u64 = 6;

/// The kernel of early.ptx. It stays loaded for the life of the context.
#[derive(Debug)]
pub struct EarlyKernel(sys::CUfunction);

impl EarlyKernel {
    pub fn load(context: &Context) -> Result<Self, Error> {
        let ptx = CString::new(include_str!("early.ptx")).unwrap_or_default();
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: the image is a C string, and the pointers are to locals.
        inside(context, || unsafe {
            cuda!(cuModuleLoadData(&mut module, ptx.as_ptr().cast()))?;
            cuda!(cuModuleGetFunction(&mut function, module, c"increment".as_ptr()))
        })?;
        Ok(Self(function))
    }

    /// Adds one to the word, if there is one. Only the prologue can overlap the kernel before.
    pub fn increment<'a>(
        &self,
        stream: &Stream,
        word: impl Into<Option<&'a Word>>,
        prologue: Duration,
        body: Duration,
    ) -> Result<(), Error> {
        let address = word.into().map_or(0, Word::address);
        let mut values = [address, prologue.as_nanos() as u64, body.as_nanos() as u64];
        let mut arguments = values.each_mut().map(|value| from_mut(value).cast());
        let mut attribute = [MAY_START_EARLY, 1, 0, 0, 0, 0, 0, 0, 0];
        let config = sys::CUlaunchConfig {
            gridDimX: 1,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: 1,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: stream.as_raw(),
            attrs: from_mut(&mut attribute).cast(),
            numAttrs: 1,
        };
        // SAFETY: these are the kernel's arguments, and freeing a `Word` waits for the device.
        inside(stream.context(), || unsafe {
            cuda!(cuLaunchKernelEx(&config, self.0, arguments.as_mut_ptr(), null_mut()))
        })
    }
}
