//! The one error type.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong: the call, the driver's code and, where known, the cause and the cure.
#[derive(Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(Arc<Detail>);

type NamedCode = (ErrorCode, Option<&'static str>);

struct Detail {
    kind: ErrorKind,
    call: &'static str,
    code: Option<NamedCode>,
    advice: Cow<'static, str>,
    /// A value that we could not keep. The device may be using it, so only its owner may drop it.
    value: Mutex<Option<ManuallyDrop<Box<dyn Any + Send>>>>,
}

/// A driver's own code, kept even if this crate does not know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorCode {
    /// A `CUresult`.
    Driver(u32),
    /// A `cudaError_t`.
    Runtime(u32),
    /// An OpenCL error, or the status of a failed command.
    OpenCl(i32),
}

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The CUDA driver or the OpenCL loader is not installed, or cannot start.
    NoDriver,
    /// The driver lacks a call that is needed.
    DriverTooOld,
    /// There is no such device, or none at all.
    NoSuchDevice,
    /// The flags have bits that this crate does not know.
    UnknownFlags,
    /// `INTERPROCESS` was given without `DISABLE_TIMING`.
    TimedInterprocess,
    /// The objects belong to different contexts, or the context is of the wrong sort.
    WrongContext,
    /// The event or its OpenCL queue was created without timing, or the record cannot be timed.
    Untimed,
    /// The event has never been recorded.
    Unrecorded,
    /// The work has not finished yet.
    NotFinished,
    /// The end came before the start.
    Swapped,
    /// GPU work faulted. The context is lost, and the device runs no more of its work.
    DeviceFault,
    /// The context was destroyed or reset, or the driver has shut down.
    ContextDestroyed,
    /// The driver ran out of memory or handles.
    OutOfMemory,
    /// The stream is being captured into a graph.
    Capturing,
    /// The call is only for a stream that is being captured.
    NotCapturing,
    /// The event was last recorded in a capture, so it has no meaning to the host.
    CapturedEvent,
    /// This process is the child of a `fork`, where the driver cannot be used.
    Forked,
    /// A gate, or a stream's wait for a counter, reached its time limit. Later work in that stream
    /// fails with it too.
    GateExpired,
    /// A stated limit of this crate was reached.
    LimitReached,
    /// `wait_any` was given nothing to wait for.
    EmptyList,
    /// The bytes are not an IPC handle that the driver can open, or a counter's peer is faulty.
    MalformedHandle,
    /// The IPC handle or the counter was offered by this process.
    OwnHandle,
    /// The event was not created for sharing between processes.
    NotShareable,
    /// An OpenCL command or user event failed.
    CommandFailed,
    /// An OpenCL user event has no timestamps.
    UserEvent,
    /// An argument cannot be used.
    InvalidArgument,
    /// The back end cannot do this.
    Unsupported,
    /// The operating system refused, for instance to start a thread.
    System,
    /// Anything else: see [`Error::code`]. A later release may give such an error its own kind.
    Other,
    /// The driver gave a time that cannot be right, such as NaN.
    BadTimestamp,
    /// A wait reached its time limit. The work is still queued, and may still use its memory.
    TimedOut,
    /// An event was recorded again during a wait, so the end of the awaited work cannot be seen.
    RecordedAgain,
    /// A wait was stopped by [`Wait::interrupt_if`](crate::Wait::interrupt_if). The work goes on.
    Interrupted,
    /// A benchmark's figure would be wrong, because of work that it does not cover or control.
    Unreliable,
    /// The process at a counter's other end has exited, or has dropped or ended its end.
    PeerGone,
}

/// Python shows these names and stored profiles hold them, so they never change.
macro_rules! name_kinds {
    ($($kind:ident)*) => {
        impl ErrorKind {
            /// Returns the variant's name, such as "DeviceFault".
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => stringify!($kind),)*
                }
            }

            #[cfg(feature = "trace")]
            pub(crate) fn named(name: &str) -> Self {
                [$(Self::$kind),*].into_iter().find(|kind| kind.name() == name).unwrap_or(Self::Other)
            }
        }
    };
}

name_kinds! {
    NoDriver DriverTooOld NoSuchDevice UnknownFlags TimedInterprocess WrongContext Untimed
    Unrecorded NotFinished Swapped DeviceFault ContextDestroyed OutOfMemory Capturing NotCapturing
    CapturedEvent Forked GateExpired LimitReached EmptyList MalformedHandle OwnHandle NotShareable
    CommandFailed UserEvent InvalidArgument Unsupported System Other BadTimestamp TimedOut
    RecordedAgain Interrupted Unreliable PeerGone
}

impl Error {
    fn with(
        kind: ErrorKind,
        call: &'static str,
        code: Option<NamedCode>,
        advice: Cow<'static, str>,
    ) -> Self {
        Self(Arc::new(Detail { kind, call, code, advice, value: Mutex::new(None) }))
    }

    #[cold]
    pub(crate) fn new(
        kind: ErrorKind,
        call: &'static str,
        advice: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self::with(kind, call, None, advice.into())
    }

    #[cold]
    pub(crate) fn coded(
        kind: ErrorKind,
        call: &'static str,
        code: ErrorCode,
        name: Option<&'static str>,
        advice: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self::with(kind, call, Some((code, name)), advice.into())
    }

    #[cold]
    pub(crate) fn timed_out(call: &'static str) -> Self {
        Self::new(ErrorKind::TimedOut, call, "the time limit passed before the work had finished")
    }

    /// Makes the error that a stored profile held, whose `Display` gave `text`.
    #[cfg(feature = "trace")]
    pub(crate) fn loaded(kind: ErrorKind, call: &str, code: Option<ErrorCode>, text: &str) -> Self {
        let rest = text.strip_prefix(&format!("{call} failed"));
        let parts = rest.map(|rest| rest.split_once(": ").unwrap_or((rest, "")));
        let (with_code, advice) = parts.unwrap_or(("", text));
        let name = with_code.strip_prefix(" with ").and_then(|it| it.split_once(" ("));
        let code = code.map(|code| (code, name.map(|(name, _)| interned(name))));
        Self::with(kind, interned(call), code, advice.to_owned().into())
    }

    /// Gives the cause of a code that means something particular to one call.
    #[cold]
    pub(crate) fn explained(self, kind: ErrorKind, advice: impl Into<Cow<'static, str>>) -> Self {
        Self::with(kind, self.0.call, self.0.code, advice.into())
    }

    /// Returns the error of the work behind a wait that this error broke.
    #[cold]
    pub(crate) fn for_later_work(&self) -> Self {
        let cure = "this work was queued behind that wait, so discard its output, and call \
                    clear_broken_waits to go on using its stream";
        self.clone().explained(self.kind(), format!("{}; {cure}", self.0.advice))
    }

    /// Hands back a value that we were given to keep, and can neither keep nor safely drop.
    #[cold]
    pub(crate) fn returning(self, value: Box<impl Send + 'static>) -> Self {
        let returned =
            "the device may still be using the value, so take it back with Error::take_value";
        let advice = match &*self.0.advice {
            "" => returned.to_owned(),
            cause => format!("{cause}; {returned}"),
        };
        let value = Mutex::new(Some(ManuallyDrop::new(value as Box<dyn Any + Send>)));
        let Detail { kind, call, code, .. } = *self.0;
        Self(Arc::new(Detail { kind, call, code, advice: advice.into(), value }))
    }

    /// Whether the driver said that the context runs no more work, so its memory is out of use.
    pub(crate) fn ends_all_work(&self) -> bool {
        matches!(self.kind(), ErrorKind::DeviceFault | ErrorKind::ContextDestroyed)
            && self.code().is_some()
    }

    /// Returns the category.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the name of the call that failed: the driver's, or ours if we refused first.
    pub fn call(&self) -> &'static str {
        self.0.call
    }

    /// Returns the driver's code, if the error came from a driver.
    pub fn code(&self) -> Option<ErrorCode> {
        self.0.code.map(|(code, _)| code)
    }

    /// Takes back the value that [`keep_alive`](crate::StreamExt::keep_alive) or
    /// [`protect`](crate::StreamExt::protect) could not keep, if this error has one of type `V`.
    ///
    /// The device may still be using it. So it stays in its box, and the error never drops it.
    pub fn take_value<V: 'static>(&self) -> Option<Box<V>> {
        let mut held = self.0.value.lock().unwrap_or_else(PoisonError::into_inner);
        let value = held.take_if(|value| value.is::<V>())?;
        ManuallyDrop::into_inner(value).downcast().ok()
    }
}

/// Keeps one copy of each name of a call or a code, of which there are few.
#[cfg(feature = "trace")]
fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.iter().copied().find(|known| *known == name).unwrap_or_else(|| {
        names.push(String::leak(name.into()));
        names[names.len() - 1]
    })
}

/// People read this form when `main` returns an error, or when they unwrap one.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.to_string();
        f.debug_struct("Error").field("kind", &self.kind()).field("message", &message).finish()
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed", self.call)?;
        if let Some((code, name)) = self.code {
            let number = match code {
                ErrorCode::Driver(number) | ErrorCode::Runtime(number) => i64::from(number),
                ErrorCode::OpenCl(number) => i64::from(number),
            };
            match name {
                Some(name) => write!(f, " with {name} ({number})")?,
                None => write!(f, " with code {number}")?,
            }
        }
        if self.advice.is_empty() { Ok(()) } else { write!(f, ": {}", self.advice) }
    }
}

#[test]
fn the_debug_form_has_just_the_kind_and_the_message() {
    let error = Error::coded(ErrorKind::NoDriver, "cuInit", ErrorCode::Driver(3), None, "why");
    let expected = r#"Error { kind: NoDriver, message: "cuInit failed with code 3: why" }"#;
    assert_eq!(format!("{error:?}"), expected);
}

#[test]
fn a_result_fits_in_a_register() {
    assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
}
