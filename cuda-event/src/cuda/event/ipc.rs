//! Events shared between processes.

use super::flags::EventFlags;
use super::owned::Event;
use crate::cuda::context::Context;
use crate::cuda::driver::is;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::{CUipcEventHandle, CUresult};
use std::ffi::c_char;

const SIZE: usize = 64;

/// The name of a shared event: the driver's 64 bytes, unchanged, so C and PyTorch can read it.
///
/// With the `serde` feature it is serialised as those bytes.
///
/// ```
/// use cuda_event::{ErrorKind, IpcHandle};
///
/// let handle = IpcHandle::try_from(&[7; 64][..])?; // needs no driver
/// assert_eq!((handle, handle.as_bytes()), (IpcHandle::from([7; 64]), &[7; 64]));
/// assert_eq!(IpcHandle::try_from(&[7; 63][..]).unwrap_err().kind(), ErrorKind::MalformedHandle);
/// # Ok::<(), cuda_event::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "CUipcEventHandle", alias = "cudaIpcEventHandle_t")]
pub struct IpcHandle([u8; SIZE]);

impl IpcHandle {
    /// Returns the bytes to send to the other process.
    pub fn as_bytes(&self) -> &[u8; 64] {
        &self.0
    }
}

impl AsRef<[u8]> for IpcHandle {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<[u8; 64]> for IpcHandle {
    fn from(bytes: [u8; 64]) -> Self {
        Self(bytes)
    }
}

impl TryFrom<&[u8]> for IpcHandle {
    type Error = Error;

    fn try_from(bytes: &[u8]) -> Result<Self, Error> {
        bytes.try_into().map(Self).map_err(|_| {
            let advice = format!(
                "a handle is exactly {SIZE} raw bytes, not {}; \
                 decode any hex or base64, and add no line ending",
                bytes.len()
            );
            Error::new(ErrorKind::MalformedHandle, "IpcHandle::try_from", advice)
        })
    }
}

impl Event {
    /// Exports the event, for another process to [`open`](Self::open_ipc).
    ///
    /// # Errors
    ///
    /// [`NotShareable`](ErrorKind::NotShareable) unless this process created it with
    /// [`INTERPROCESS`](EventFlags::INTERPROCESS).
    #[doc(alias = "cuIpcGetEventHandle", alias = "cudaIpcGetEventHandle")]
    pub fn ipc_handle(&self) -> Result<IpcHandle, Error> {
        let _entered = self.context().enter()?;
        let mut handle = CUipcEventHandle { reserved: [0; SIZE] };
        // SAFETY: `self` keeps the event alive, and the pointer is to a local.
        match unsafe { driver!(cuIpcGetEventHandle(&mut handle, self.as_raw())) } {
            Ok(()) => Ok(IpcHandle(handle.reserved.map(|byte| byte.to_ne_bytes()[0]))),
            Err(error) if is(&error, CUresult::CUDA_ERROR_INVALID_HANDLE) => Err(error.explained(
                ErrorKind::NotShareable,
                "only the process that created an event with INTERPROCESS | DISABLE_TIMING \
                 can export it",
            )),
            Err(error) => Err(error),
        }
    }

    /// Opens an event that another process exported. Either side may record it or wait for it.
    ///
    /// It may be dropped while a stream waits for it, and is destroyed once that wait has passed.
    /// If the exporter is killed, a pending event stays pending, so wait with a deadline.
    ///
    /// # Errors
    ///
    /// [`OwnHandle`](ErrorKind::OwnHandle) or [`MalformedHandle`](ErrorKind::MalformedHandle).
    ///
    /// # Safety
    ///
    /// The exporter must not destroy its event until the result, and any future, callback or
    /// stream wait that uses it, is done. `cuda.h` leaves any later use undefined.
    #[doc(alias = "cuIpcOpenEventHandle", alias = "cudaIpcOpenEventHandle")]
    pub unsafe fn open_ipc(context: &Context, handle: &IpcHandle) -> Result<Self, Error> {
        let _entered = context.enter()?;
        let reserved = handle.0.map(|byte| c_char::from_ne_bytes([byte]));
        let mut raw = std::ptr::null_mut();
        // SAFETY: the pointer is to a local, and the caller vouches for the exporter.
        unsafe { driver!(cuIpcOpenEventHandle(&mut raw, CUipcEventHandle { reserved })) }
            .map_err(explain_open)?;
        // SAFETY: the event is new, and in that context.
        let mut event = unsafe { Self::from_raw(context, raw) };
        event.tracked.stream_waits = Some(Box::default());
        Ok(event.known_to_have(EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING))
    }
}

fn explain_open(error: Error) -> Error {
    if is(&error, CUresult::CUDA_ERROR_INVALID_CONTEXT) {
        let advice = "this process exported the handle; use the original Event here";
        return error.explained(ErrorKind::OwnHandle, advice);
    }
    if is(&error, CUresult::CUDA_ERROR_MAP_FAILED) || error.kind() == ErrorKind::InvalidArgument {
        let advice = "the handle is damaged or its exporter is gone; \
                      processes in different containers must also share /dev/shm";
        return error.explained(ErrorKind::MalformedHandle, advice);
    }
    error
}

#[cfg(feature = "serde")]
impl serde::Serialize for IpcHandle {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_slice().serialize(serializer)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for IpcHandle {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::try_from(Vec::deserialize(deserializer)?.as_slice()).map_err(serde::de::Error::custom)
    }
}
