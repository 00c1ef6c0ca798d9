//! The user's code that a benchmark runs, other than the closures that it measures.

pub(crate) type QueueWork<'a, E> = &'a mut dyn FnMut() -> Result<(), E>;

/// Launches a graph that was captured for [`Benchmark::graph_with`](crate::Benchmark::graph_with).
pub type Replay<E> = Box<dyn FnMut() -> Result<(), E>>;

pub(crate) type CaptureWork<'a, E> = &'a mut dyn FnMut(QueueWork<'_, E>) -> Result<Replay<E>, E>;

pub(crate) struct Hooks<'a, E> {
    pub setup: Option<QueueWork<'a, E>>,
    pub capture: Option<CaptureWork<'a, E>>,
}

/// A closure that was given to `Benchmark::setup`, or `()` for none.
pub trait Setup<E> {
    fn as_setup(&mut self) -> Option<QueueWork<'_, E>>;
}

impl<E> Setup<E> for () {
    fn as_setup(&mut self) -> Option<QueueWork<'_, E>> {
        None
    }
}

impl<E, F: FnMut() -> Result<(), E>> Setup<E> for F {
    fn as_setup(&mut self) -> Option<QueueWork<'_, E>> {
        Some(self)
    }
}

/// A closure that was given to `Benchmark::graph_with`, or `()` for none.
pub trait Capture<E> {
    fn as_capture(&mut self) -> Option<CaptureWork<'_, E>>;
}

impl<E> Capture<E> for () {
    fn as_capture(&mut self) -> Option<CaptureWork<'_, E>> {
        None
    }
}

impl<E, F: FnMut(QueueWork<'_, E>) -> Result<Replay<E>, E>> Capture<E> for F {
    fn as_capture(&mut self) -> Option<CaptureWork<'_, E>> {
        Some(self)
    }
}
