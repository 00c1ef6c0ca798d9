//! One thread's delays. Each method makes the program's own call, whatever becomes of ours.

use super::exchange::{Count, Note, PlaceId, Run};
use super::graphs::{self, Added};
use super::places::{Launch, Place, Places, Visit};
use super::{choice, holds, kernel};
use crate::driver::Handle;
use crate::queues::{Origin, Queue, Recorder, StreamId, Work, captures};
use crate::sync::shielded;
use cuda_event::sys::CUresult;
use rustc_hash::FxHashSet;
use std::ffi::c_void;
use std::sync::Arc;

/// How many of the places behind a lone one the command is told of.
const MAX_FOLLOWERS: usize = 64;

type DriverCall<'a> = &'a dyn Fn() -> CUresult;

pub struct Delayer {
    run: &'static Run,
    places: Places,
    /// The stream of the thread's last launch, unless the thread or a stream has since waited.
    last_stream: Option<StreamId>,
    /// The stream and the count of waits at the last visit of the plan's only place.
    followed: Option<(StreamId, u64)>,
    followers: FxHashSet<PlaceId>,
}

impl Delayer {
    /// Returns `None` unless the process runs under `find-races`.
    pub fn new() -> Option<Box<Self>> {
        let run = Run::current()?;
        let (places, last_stream, followed, followers) = Default::default();
        Some(Box::new(Self { run, places, last_stream, followed, followers }))
    }

    /// Makes the next launch a boundary.
    pub fn note_wait(&mut self, is_by_host: bool) {
        self.last_stream = None;
        self.places.waits += u64::from(is_by_host);
    }

    /// # Safety
    ///
    /// The launch and the recorder's queue must be those of the call.
    pub unsafe fn launch(
        &mut self,
        launch: Launch,
        recorder: &mut Recorder,
        driver_call: DriverCall<'_>,
    ) -> CUresult {
        let Some(queue) = recorder.queue().cloned() else { return driver_call() };
        let (mut captured, mut was_refused) = (None, false);
        // SAFETY: the caller vouches for the launch and the stream.
        shielded(|| unsafe {
            let place = self.places.of(self.run, launch, &queue);
            if captures::takes(queue.stream) {
                captured = Some(place);
            } else {
                was_refused = self.delay(launch, &place, &queue, recorder).is_none();
            }
        });
        let result = driver_call();
        // After a fault, the driver refuses the program's launches as well as ours.
        if result == CUresult::CUDA_SUCCESS {
            self.run.add(Count::Refusals, was_refused.into());
            // SAFETY: as above.
            shielded(|| unsafe { graphs::note_captured(&queue, captured?) });
        }
        result
    }

    /// Queues a delay if one is due. Returns `None` if the driver has refused our kernel.
    unsafe fn delay(
        &mut self,
        launch: Launch,
        place: &Place,
        queue: &Arc<Queue>,
        recorder: &mut Recorder,
    ) -> Option<()> {
        let run = self.run;
        run.add(Count::Launches, 1);
        if let Launch::Graph(executable) = launch {
            run.add(Count::Nanoseconds, graphs::nanoseconds_per_replay(executable));
        }
        let visit = self.places.visit(place);
        if run.plan.has_at_most(1) {
            self.follow(place.id, visit, queue.id);
        }
        let is_boundary = self.last_stream.replace(queue.id) != Some(queue.id)
            || matches!(launch, Launch::Other { involves_host: true, .. });
        let kernel = (*queue.context.delay_kernel.get()?)?;
        match choice::in_stream(&run.plan, place.id, visit.earlier, is_boundary) {
            Some(delay) if holds::has_room(queue) => {
                // This comes first, since it is slow and would otherwise use up part of the delay.
                self.places.note_delay(run, place, false);
                // SAFETY: the caller vouches for the queue, and the kernel is its context's.
                unsafe { kernel::launch(kernel, queue, delay) }.ok()?;
                recorder.add(Work::Other(holds::DELAY), Origin::default());
                run.add(Count::Delayed, 1);
                run.add(Count::Nanoseconds, delay.nanoseconds);
            }
            Some(_) => run.add(Count::LeftOut, 1),
            None => {}
        }
        Some(())
    }

    /// Notes a place that comes behind the plan's only one. A loop's next turn does not count.
    fn follow(&mut self, place: PlaceId, visit: Visit, stream: StreamId) {
        let is_behind = |(followed, waits)| {
            let is_in_same_turn = visit.is_first_since_wait && waits == self.places.waits;
            followed == stream && (visit.earlier == 0 || is_in_same_turn)
        };
        if self.run.plan.allows(place) {
            self.followed = Some((stream, self.places.waits));
        } else if self.followed.is_some_and(is_behind)
            && self.followers.len() < MAX_FOLLOWERS
            && self.followers.insert(place)
        {
            self.run.note(&Note::Follows(place));
        }
    }

    /// If the driver refuses the graph with our nodes, it is asked again without them.
    ///
    /// # Safety
    ///
    /// The arguments must be those of the call.
    pub unsafe fn instantiate(
        &mut self,
        made: *mut *mut c_void,
        graph: *mut c_void,
        driver_call: DriverCall<'_>,
    ) -> CUresult {
        let Self { run, places, .. } = self;
        // SAFETY: the caller vouches for the graph.
        let mut added = shielded(|| unsafe { Added::to_instantiate(run, places, graph) }).flatten();
        let mut result = driver_call();
        if result != CUresult::CUDA_SUCCESS && added.take().is_some() {
            run.add(Count::ClosedGraphs, 1);
            result = driver_call();
        }
        if result == CUresult::CUDA_SUCCESS {
            // SAFETY: the driver has written the handle.
            let executable = Handle::of(unsafe { *made });
            shielded(|| graphs::note_executable(run, places, executable, added.as_ref()));
        }
        result
    }

    /// # Safety
    ///
    /// The arguments must be those of the call. `blamed` is where it writes the nodes of an error.
    pub unsafe fn update(
        &mut self,
        executable: Handle,
        graph: *mut c_void,
        blamed: *mut [*mut c_void],
        driver_call: DriverCall<'_>,
    ) -> CUresult {
        let Self { run, places, .. } = self;
        // SAFETY: the caller vouches for the graph.
        let add = || unsafe { Added::to_update(run, places, executable, graph) };
        let Some(added) = shielded(add).flatten() else { return driver_call() };
        let result = driver_call();
        if result == CUresult::CUDA_SUCCESS {
            shielded(|| graphs::note_executable(run, places, executable, Some(&added)));
        } else {
            // SAFETY: the caller vouches for the pointer.
            unsafe { blamed.as_mut() }.into_iter().flatten().for_each(|node| added.hide(node));
        }
        result
    }
}
