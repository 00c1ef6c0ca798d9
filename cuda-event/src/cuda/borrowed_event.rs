//! The driver's event calls, on a handle that something else owns.

use super::codes::{check_driver, is};
use super::handle::{Handle, identified_by_handle};
use super::stream::{AsStream, BorrowedStream};
use crate::error::{Error, ErrorKind, Result};
use crate::fork;
use crate::sys::{self, CUevent, CUresult};
use std::marker::PhantomData;
use std::time::Duration;

/// An event that something else owns. Its methods are those of [`Event`](crate::Event).
///
/// It cannot outlive its owner:
///
/// ```compile_fail,E0515
/// fn escape(event: cuda_event::Event) -> cuda_event::BorrowedEvent<'static> {
///     event.as_borrowed()
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct BorrowedEvent<'a> {
    raw: Handle<CUevent>,
    _owner: PhantomData<&'a ()>,
}

impl BorrowedEvent<'_> {
    /// Borrows a `CUevent` or a `cudaEvent_t`, which are the same type.
    ///
    /// # Safety
    ///
    /// The event and its context must be valid for the whole lifetime.
    #[inline]
    pub unsafe fn from_raw(raw: CUevent) -> Self {
        Self { raw: Handle(raw), _owner: PhantomData }
    }

    /// Returns the driver's handle.
    #[inline]
    pub fn as_raw(self) -> CUevent {
        self.raw.0
    }

    /// See [`Event::record`](crate::Event::record).
    #[inline]
    pub fn record(self, stream: impl AsStream) -> Result<(), Error> {
        let stream: BorrowedStream<'_> = stream.as_stream();
        let _entered = stream.enter()?;
        // SAFETY: both handles are borrowed from their keepers.
        unsafe { driver!(cuEventRecord(self.raw.0, stream.as_raw())) }.map_err(explain_record)
    }

    /// See [`Event::is_complete`](crate::Event::is_complete).
    #[inline]
    pub fn is_complete(self) -> Result<bool, Error> {
        fork::check("cuEventQuery")?;
        // SAFETY: the handle is borrowed from its keeper.
        match unsafe { sys::cuEventQuery(self.raw.0) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            code => check_driver("cuEventQuery", code).map(|()| true).map_err(explain_captured),
        }
    }

    /// See [`Event::synchronize`](crate::Event::synchronize).
    #[inline]
    pub fn synchronize(self) -> Result<(), Error> {
        // SAFETY: the handle is borrowed from its keeper.
        unsafe { driver!(cuEventSynchronize(self.raw.0)) }.map_err(explain_captured)
    }

    /// See [`Event::elapsed_since`](crate::Event::elapsed_since).
    #[inline]
    pub fn elapsed_since(self, start: BorrowedEvent<'_>) -> Result<Duration, Error> {
        to_duration(self.elapsed_ms_since(start)?)
    }

    /// See [`Event::elapsed_ms_since`](crate::Event::elapsed_ms_since).
    #[inline]
    pub fn elapsed_ms_since(self, start: BorrowedEvent<'_>) -> Result<f32, Error> {
        let mut milliseconds = 0f32;
        // SAFETY: both handles are borrowed from their keepers, and the pointer is to a local.
        unsafe { driver!(cuEventElapsedTime(&mut milliseconds, start.raw.0, self.raw.0)) }
            .map_err(explain_elapsed)?;
        if milliseconds.is_finite() { Ok(milliseconds) } else { Err(not_a_time(milliseconds)) }
    }
}

identified_by_handle!(BorrowedEvent<'_>);

#[cold]
fn not_a_time(milliseconds: f32) -> Error {
    let advice = format!(
        "the driver gave {milliseconds} as the time, as it can under confidential computing; \
         time the work on the host instead"
    );
    Error::new(ErrorKind::BadTimestamp, "cuEventElapsedTime", advice)
}

#[inline]
pub(super) fn to_duration(milliseconds: f32) -> Result<Duration> {
    if milliseconds < 0.0 {
        let advice = "the end came before the start; call end.elapsed_since(&start), \
                      or use elapsed_ms_since for a signed time";
        return Err(Error::new(ErrorKind::Swapped, "elapsed_since", advice));
    }
    let nanoseconds = f64::from(milliseconds) * 1e6 + 0.5;
    // The usual case needs no division.
    Ok(if nanoseconds < 1e9 {
        Duration::new(0, nanoseconds as u32)
    } else {
        Duration::from_nanos(nanoseconds as u64)
    })
}

#[cold]
pub(super) fn explain_record(error: Error) -> Error {
    if !is(&error, CUresult::CUDA_ERROR_INVALID_HANDLE) {
        return error;
    }
    let advice = "an event is recorded only in its own context; create it with the stream's";
    error.explained(ErrorKind::WrongContext, advice)
}

/// Once its capture has ended, the driver calls a captured event an invalid value.
#[cold]
fn explain_captured(error: Error) -> Error {
    if !is(&error, CUresult::CUDA_ERROR_INVALID_VALUE) {
        return error;
    }
    error.explained(ErrorKind::CapturedEvent, super::codes::CAPTURED)
}

#[cold]
fn explain_elapsed(error: Error) -> Error {
    if !is(&error, CUresult::CUDA_ERROR_INVALID_HANDLE) {
        return explain_captured(error);
    }
    let advice = "both events must be timed, recorded, and in one context";
    error.explained(ErrorKind::InvalidArgument, advice)
}

#[test]
fn lengths_under_8_seconds_survive_the_drivers_f32_to_a_microsecond() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100_000 {
        let exact = Duration::from_nanos(random.u64(..8_000_000_000));
        let reported = to_duration((exact.as_secs_f64() * 1e3) as f32).unwrap();
        assert!(reported.abs_diff(exact) < Duration::from_micros(1), "{exact:?}");
    }
}
