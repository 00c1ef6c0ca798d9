//! Streams, and the ordering that the default ones add.

use crate::entry::{Out, SPIN};
use crate::graph::Node;
use crate::state::{Kind, Sim, Stream};
use crate::this_thread::current_green;
use crate::work::{Point, Queued, Work};
use crate::*;
use std::collections::VecDeque;
use std::thread;

/// A launch blocks while its stream has this many waiting.
const QUEUE_DEPTH: usize = 1020;

impl Stream {
    fn synchronises_with(&self, other: &Self) -> bool {
        let kinds = [self.kind, other.kind];
        (self.context, self.green) == (other.context, other.green)
            && kinds.contains(&Kind::Legacy)
            && !kinds.contains(&Kind::NonBlocking)
    }
}

impl Sim {
    pub fn new_stream(&mut self, context: Handle, kind: Kind) -> Handle {
        let (handle, queue) = (self.handle(), VecDeque::new());
        self.streams.insert(
            handle,
            Stream {
                kind,
                context,
                green: None,
                queue,
                places_taken: 0,
                last: None,
                capture: None,
                destroyed: false,
            },
        );
        handle
    }

    fn new_stream_in_current(&mut self, kind: Kind) -> Result<Handle> {
        let handle = self.new_stream(self.current()?, kind);
        self.streams.get_mut(&handle).unwrap().green = current_green();
        Ok(handle)
    }

    /// Resolves the default streams' handles, and checks that the stream can be used.
    pub fn stream(&mut self, handle: Handle) -> Result<Handle> {
        if handle > 2 {
            let Some(stream) = self.streams.get(&handle).filter(|stream| !stream.destroyed) else {
                return Err(self.stale_handle());
            };
            stream.green.map_or(Ok(()), |green| self.check_green(green))?;
            return self.usable(stream.context).map(|()| handle);
        }
        let kind = if handle == 2 { Kind::PerThread(thread::current().id()) } else { Kind::Legacy };
        let wanted = (self.current()?, current_green(), kind);
        let known = self.streams.iter().find(|(_, it)| (it.context, it.green, it.kind) == wanted);
        known.map(|(handle, _)| *handle).map_or_else(|| self.new_stream_in_current(kind), Ok)
    }

    /// Whether using this stream would involve another that is capturing.
    pub fn is_implicitly_captured(&self, handle: Handle) -> bool {
        let stream = &self.streams[&handle];
        self.streams
            .values()
            .any(|other| stream.synchronises_with(other) && other.capture.is_some())
    }

    /// Using the legacy stream invalidates the captures of the streams that it waits for.
    pub fn refuse_implicit_capture(&mut self, handle: Handle) -> Result {
        let stream = &self.streams[&handle];
        let linked = self.streams.values().filter(|other| stream.synchronises_with(other));
        let capture = linked.filter_map(|other| other.capture).next();
        capture.map_or(Ok(()), |capture| self.invalidate(capture, CAPTURE_IMPLICIT))
    }

    pub fn enqueue(&mut self, handle: Handle, work: Work, mut after: Vec<Point>) -> Point {
        let stream = &self.streams[&handle];
        // As with CUDA_DEVICE_MAX_CONNECTIONS=1 at its worst: all streams share one queue.
        let shared = self.setting("one connection").is_some();
        let linked =
            self.streams.values().filter(|other| shared || stream.synchronises_with(other));
        after.extend(linked.chain([stream]).filter_map(|other| other.last.clone()));
        let (stream, end) = (self.streams.get_mut(&handle).unwrap(), Point::default());
        stream.places_taken += work.places();
        stream.queue.push_back(Queued {
            work,
            after,
            not_before: self.call_began,
            end: end.clone(),
        });
        stream.last.insert(end).clone()
    }

    fn query(&mut self, handle: Handle) -> Result {
        let handle = self.stream(handle)?;
        if let Some(capture) = self.streams[&handle].capture {
            return self.invalidate(capture, CAPTURE_UNSUPPORTED);
        }
        if self.streams[&handle].queue.is_empty() { Ok(()) } else { Err(NOT_READY) }
    }

    /// A wait for the legacy stream covers the blocking streams, but not the other way round.
    pub fn synchronize_stream(&mut self, handle: Handle) -> Result {
        self.block(|sim| {
            sim.query(handle).or_else(|code| if code == NOT_READY { Ok(()) } else { Err(code) })?;
            let stream = sim.stream(handle).map(|handle| &sim.streams[&handle])?;
            let covered = sim
                .streams
                .values()
                .filter(|other| stream.kind == Kind::Legacy && stream.synchronises_with(other));
            Ok((stream.context, covered.chain([stream]).filter_map(|it| it.last.clone()).collect()))
        })
    }

    /// Blocks until the stream can take work. A full launch queue makes it spin.
    pub fn wait_for_room(&mut self, handle: Handle) -> Result {
        self.wait_for_synchronous_copy()?;
        let handle = self.stream(handle)?;
        if self.streams[&handle].places_taken < QUEUE_DEPTH { Ok(()) } else { Err(SPIN) }
    }

    /// Queues work, or adds it to the stream's capture.
    pub fn submit(&mut self, handle: Handle, work: Work) -> Result {
        let handle = self.stream(handle)?;
        self.refuse_implicit_capture(handle)?;
        match self.streams[&handle].capture {
            Some(_) => self.add_node(handle, Node::Work(work))?,
            None => drop(self.enqueue(handle, work, Vec::new())),
        }
        Ok(())
    }
}

/// Returns the handle as a `_ptsz` entry point reads it.
pub fn per_thread(handle: Handle) -> Handle {
    if handle == 0 { 2 } else { handle }
}

entry_points! {
    fn cuStreamCreate(sim, stream: Out<Handle>, flags: u32) {
        let kind = if flags == 0 { Kind::Blocking } else { Kind::NonBlocking };
        stream.write(sim.new_stream_in_current(kind)?);
    }
    fn cuStreamDestroy_v2(sim, stream: Handle) {
        let usable = sim.stream(stream);
        sim.streams.entry(stream).and_modify(|stream| stream.destroyed = true);
        usable?;
    }
    fn cuStreamGetId(sim, stream: Handle, id: Out<u64>) {
        let stream = sim.stream(stream)?;
        if let Some(capture) = sim.streams[&stream].capture {
            return sim.invalidate(capture, CAPTURE_UNSUPPORTED);
        }
        id.write(stream as u64);
    }
    fn cuStreamGetFlags(sim, stream: Handle, flags: Out<u32>) {
        let stream = sim.stream(stream)?;
        flags.write((sim.streams[&stream].kind == Kind::NonBlocking).into());
    }
    fn cuStreamGetPriority(_sim, _stream: Handle, priority: Out<i32>) { priority.write(0) }
    fn cuStreamQuery(sim, stream: Handle) {
        sim.refuse_under_global_capture()?;
        sim.query(stream)?
    }
    fn cuStreamSynchronize(sim, stream: Handle) {
        sim.synchronize_stream(stream)?;
        sim.pause_after("waits until a pause")
    }
    fn cuStreamSynchronize_ptsz(sim, stream: Handle) { sim.synchronize_stream(per_thread(stream))? }
    fn cuStreamWaitValue32_v2(sim, stream: Handle, address: usize, value: u32, _flags: u32) {
        sim.submit(stream, Work::WaitValue { address, value })?
    }
    fn cuStreamWaitValue64_v2(sim, stream: Handle, address: usize, value: u64, _flags: u32) {
        sim.submit(stream, Work::WaitValue64 { address, value })?
    }
    /// It takes only waits for 64-bit words. Each is its kind, address, value, flags and padding.
    fn cuStreamBatchMemOp_v2(sim, stream: Handle, count: u32, batch: *const [u64; 6], _flags: u32) {
        const WAIT_VALUE_64: u32 = 4;
        // SAFETY: the caller passes that many operations.
        for &[kind, address, value, flags, ..] in unsafe { std::slice::from_raw_parts(batch, count as usize) } {
            if (kind as u32, flags as u32) != (WAIT_VALUE_64, 0) {
                return Err(NOT_SUPPORTED);
            }
            sim.submit(stream, Work::WaitValue64 { address: address as usize, value })?
        }
    }
    /// Another process waits for this store, and its calls do not advance our work.
    fn cuStreamWriteValue64_v2(sim, stream: Handle, address: usize, value: u64, _flags: u32) {
        crate::entry::keep_advancing();
        sim.submit(stream, Work::WriteValue64 { address, value })?
    }
    fn cuStreamWriteValue32_v2(sim, stream: Handle, address: usize, value: u32, _flags: u32) {
        sim.submit(stream, Work::Run { time: 0, address, value })?
    }
}
