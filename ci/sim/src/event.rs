//! Events.

use crate::entry::{Out, SLEEP, SPIN, wait};
use crate::graph::Node;
use crate::shared_counters::SharedCounters;
use crate::state::{Event, Sim};
use crate::work::{Point, TIMESTAMP_TIME, Work};
use crate::*;
use std::cell::Cell;

const BLOCKING_SYNC: u32 = 1;
pub const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const EXTERNAL: u32 = 1;

thread_local! {
    /// The event that this thread waits for, and its number of records then if it is shared.
    static SYNCHRONIZING: Cell<Option<(Event, u64)>> = const { Cell::new(None) };
}

impl Sim {
    pub fn event(&mut self, handle: Handle) -> Result<Event> {
        let event = self.events.get(&handle).cloned().ok_or_else(|| self.stale_handle())?;
        let usable = self.usable(event.context);
        if usable == Err(CONTEXT_IS_DESTROYED) {
            self.count("events used after their context");
        }
        usable.map(|()| event)
    }

    /// An event that the host wants to know about.
    fn asked(&mut self, handle: Handle) -> Result<Event> {
        let event = self.event(handle)?;
        match event.capture {
            Some(capture) if self.captures.contains_key(&capture) => {
                self.invalidate(capture, CAPTURED_EVENT)
            }
            Some(_) => Err(INVALID_VALUE),
            None => self.refuse_under_global_capture().map(|()| event),
        }
    }

    pub fn record(
        &mut self,
        handle: Handle,
        stream: Handle,
        flags: u32,
        after: Vec<Point>,
    ) -> Result {
        self.wait_for_synchronous_copy()?;
        // As while another thread is blocked in a launch, or in freeing memory.
        if self.setting("blocked records").is_some() {
            return Err(SLEEP);
        }
        let (mut event, stream) = (self.event(handle)?, self.stream(stream)?);
        if event.context != self.streams[&stream].context {
            return Err(INVALID_HANDLE);
        }
        self.refuse_implicit_capture(stream)?;
        match (self.streams[&stream].capture, flags) {
            (Some(_), EXTERNAL) => self.add_node(stream, Node::Record(handle))?,
            (None, EXTERNAL) => return Err(ILLEGAL_STATE),
            (Some(capture), _) => {
                event.capture = Some(capture);
                self.captures.get_mut(&capture).unwrap().follow(handle, stream);
            }
            (None, _) => {
                let work = match &event.shared {
                    Some(counters) => Work::Publish(counters.clone(), counters.record()),
                    None if event.flags & DISABLE_TIMING == 0 => Work::taking(TIMESTAMP_TIME),
                    None => Work::Mark,
                };
                (event.record, event.capture) = (Some(self.enqueue(stream, work, after)), None);
            }
        }
        self.events.insert(handle, event);
        Ok(())
    }

    pub fn stream_wait(&mut self, stream: Handle, handle: Handle, flags: u32) -> Result {
        let (event, stream) = (self.event(handle)?, self.stream(stream)?);
        match (self.streams[&stream].capture, event.capture, flags) {
            (Some(_), _, EXTERNAL) => self.add_node(stream, Node::Wait(handle))?,
            (None, _, EXTERNAL) => return Err(ILLEGAL_STATE),
            (_, Some(capture), _) if !self.captures.contains_key(&capture) => {
                return Err(INVALID_VALUE);
            }
            (_, Some(capture), _) => {
                self.streams.get_mut(&stream).unwrap().capture = Some(capture);
                self.captures.get_mut(&capture).unwrap().also_follow(stream, handle);
            }
            (Some(capture), None, _) => return self.invalidate(capture, CAPTURE_ISOLATION),
            (None, None, _) => {
                let shared = event
                    .shared
                    .map(|counters| Work::WaitShared(counters.clone(), counters.recorded()));
                self.enqueue(
                    stream,
                    shared.unwrap_or(Work::taking(0)),
                    event.record.into_iter().collect(),
                );
            }
        }
        Ok(())
    }

    fn elapsed(&mut self, start: Handle, end: Handle) -> Result<f32> {
        let (start, end) = (self.asked(start)?, self.asked(end)?);
        let comparable =
            start.context == end.context && (start.flags | end.flags) & DISABLE_TIMING == 0;
        let (start, end) =
            start.record.zip(end.record).filter(|_| comparable).ok_or(INVALID_HANDLE)?;
        let (start, end) = start.get().zip(end.get()).ok_or(NOT_READY)?;
        // The bits of an f32 to give in place of the true time.
        let wrong = self.setting("elapsed bits").map(|bits| f32::from_bits(bits as u32));
        Ok(wrong.unwrap_or(((*end as f64 - *start as f64) / 1e6) as f32))
    }
}

impl Event {
    fn shared_records(&self) -> u64 {
        self.shared.as_ref().map_or(0, |counters| counters.recorded())
    }

    fn query(&self, shared_records: u64) -> Result {
        let done = match &self.shared {
            Some(counters) => counters.has_completed(shared_records),
            None => self.record.as_ref().is_none_or(|point| point.get().is_some()),
        };
        if done { Ok(()) } else { Err(NOT_READY) }
    }
}

entry_points! {
    fn cuEventCreate(sim, event: Out<Handle>, flags: u32) {
        sim.wait_for_synchronous_copy()?;
        if matches!(flags, 4 | 5 | 8..) {
            return Err(INVALID_VALUE);
        }
        let (context, shared) = (sim.current()?, (flags & INTERPROCESS != 0).then(SharedCounters::new));
        let handle = *event.write(sim.handle());
        sim.events.insert(handle, Event { context, flags, shared, ..Event::default() });
    }
    fn cuEventDestroy_v2(sim, event: Handle) {
        let usable = sim.event(event);
        if usable.as_ref().is_ok_and(|event| sim.freeing.contains(&event.context)) {
            sim.count("blocked destroys");
            return Err(SLEEP);
        }
        sim.events.remove(&event);
        usable?;
    }
    fn cuEventRecord(sim, event: Handle, stream: Handle) { sim.record(event, stream, 0, Vec::new())? }
    fn cuEventRecordWithFlags(sim, event: Handle, stream: Handle, flags: u32) {
        sim.record(event, stream, flags, Vec::new())?
    }
    fn cuEventQuery(sim, event: Handle) {
        let event = sim.asked(event)?;
        event.query(event.shared_records())?
    }
    fn cuEventSynchronize(sim, event: Handle) {
        // Each try runs this again, and must go on waiting for the record that the first one saw.
        let (event, records) = match SYNCHRONIZING.take() {
            Some(awaited) => awaited,
            None => sim.asked(event).map(|event| (event.clone(), event.shared_records()))?,
        };
        sim.usable(event.context)?;
        let outcome = wait(event.query(records), if event.flags & BLOCKING_SYNC == 0 { SPIN } else { SLEEP });
        SYNCHRONIZING.set(outcome.is_err().then_some((event, records)));
        outcome?;
    }
    fn cuStreamWaitEvent(sim, stream: Handle, event: Handle, flags: u32) { sim.stream_wait(stream, event, flags)? }
    fn cuEventElapsedTime(sim, time: Out<f32>, start: Handle, end: Handle) { time.write(sim.elapsed(start, end)?) }

    #[cfg(not(feature = "old-driver"))]
    fn cuEventElapsedTime_v2(sim, time: Out<f32>, start: Handle, end: Handle) { time.write(sim.elapsed(start, end)?) }
    #[cfg(not(feature = "old-driver"))]
    fn cuCtxRecordEvent(sim, context: Handle, event: Handle) {
        let context = sim.context_id(context)?;
        sim.refuse_any_capture(context)?;
        let streams = sim.streams.values().filter(|stream| stream.context == context);
        let after = streams.filter_map(|stream| stream.last.clone()).collect();
        let hidden = sim.new_stream(context, crate::state::Kind::NonBlocking);
        let recorded = sim.record(event, hidden, 0, after);
        sim.streams.get_mut(&hidden).unwrap().destroyed = true;
        recorded?;
    }
    #[cfg(not(feature = "old-driver"))]
    fn cuCtxWaitEvent(sim, context: Handle, event: Handle) {
        let context = sim.context_id(context)?;
        let streams = sim.streams.iter().filter(|(_, stream)| stream.context == context && !stream.destroyed);
        let streams = streams.filter(|(_, stream)| stream.green.is_none_or(|it| sim.green_contexts.contains(&it)));
        for stream in streams.map(|(handle, _)| *handle).collect::<Vec<_>>() {
            sim.stream_wait(stream, event, 0)?;
        }
    }
}
