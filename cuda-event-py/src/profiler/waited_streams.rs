//! The streams that a wait for the profiler must cover, and that the crate cannot reach by itself.

use crate::detached::DroppedDetached;
use crate::error::{Result, unless_interrupt};
use crate::python_call::Function;
use crate::stream::Stream;
use cuda_event::{AsStream, Context, Profiler};
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use std::sync::Mutex;

#[derive(Default)]
pub struct WaitedStreams {
    /// The tracks whose streams can be closed, so that only their objects can say if they are alive.
    closable: Mutex<Vec<Py<PyWeakrefReference>>>,
    /// A track for each of PyTorch's own streams. `cuda_event.torch.scope` drops its track at once.
    lasting: Mutex<Vec<Lasting>>,
}

struct Lasting {
    handle: usize,
    context: Context,
    device: usize,
    _track: DroppedDetached<cuda_event::Track<Stream>>,
}

impl WaitedStreams {
    /// Call this for each new track, before it can have a scope.
    pub fn add(
        &self,
        profiler: &Profiler,
        name: &str,
        track: &Bound<'_, PyAny>,
        stream: &Stream,
    ) -> Result<()> {
        if stream.is_lasting() {
            return self.keep(track.py(), profiler, name, stream);
        }
        if stream.share_stream().is_none() {
            let new = PyWeakrefReference::new(track)?.unbind();
            let mut closable = self.closable.lock().unwrap();
            if closable.len() == closable.capacity() {
                closable.retain(|it| it.bind(track.py()).upgrade().is_some());
            }
            closable.push(new);
        }
        Ok(())
    }

    fn keep(&self, py: Python<'_>, profiler: &Profiler, name: &str, stream: &Stream) -> Result<()> {
        let (handle, context) = (stream.as_stream().as_raw().addr(), stream.context());
        let is_same = |it: &Lasting| it.handle == handle && it.context == *context;
        if self.lasting.lock().unwrap().iter().any(is_same) {
            return Ok(());
        }
        let object = stream.object().bind(py);
        let device = object.getattr("device_index")?.extract()?;
        let own = Stream::of(object, None, "Profiler.track")?.for_track(py)?;
        let _track = py.detach(|| profiler.track(name, own))?.into();
        let new = Lasting { handle, context: context.clone(), device, _track };
        self.lasting.lock().unwrap().push(new);
        Ok(())
    }

    /// Adds PyTorch's current stream on each device on which one of its streams has had a track.
    /// It replays a graph there, and not where the graph was captured.
    pub fn add_pytorchs_current(&self, py: Python<'_>, profiler: &Profiler) -> Result<()> {
        static CURRENT: Function = Function::new("torch.cuda", "current_stream");
        let mut devices: Vec<_> = self.lasting.lock().unwrap().iter().map(|it| it.device).collect();
        devices.sort_unstable();
        devices.dedup();
        for device in devices {
            // Some streams can have no track, such as a green context's default one.
            let stream = Stream::of(&CURRENT.call(py, (device,))?, None, "Profiler.track");
            let stream = unless_interrupt(py, stream)?.map(|it| it.for_track(py)).transpose()?;
            if let Some(stream) = stream.filter(Stream::is_lasting) {
                self.keep(py, profiler, "current stream", &stream)?;
            }
        }
        Ok(())
    }

    /// Returns the tracks whose streams can be closed.
    pub fn closable<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyAny>> {
        self.closable.lock().unwrap().iter().filter_map(|it| it.bind(py).upgrade()).collect()
    }
}
