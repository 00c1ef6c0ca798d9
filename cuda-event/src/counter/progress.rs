//! What the reader knows of a counter, and the freeing of streams that wait in vain.
//!
//! A stream waits on the shared word, so the only way to free it is to store a great value there.
//! Before that the counter *ends*: the last true value is saved, and the word is never believed
//! again. The store is repeated, since a slow writer can overwrite it before the device has looked.
//!
//! The gates' thread does this. Nothing here calls the driver, so no stuck stream can delay it.

use super::page::{FREES_EVERY_WAIT, MAX_VALUE, Page};
use super::presence::Presence;
use crate::cuda::gate::MAX_HOLD;
use crate::error::{Error, ErrorKind, Result};
use crate::os::alarm::{Alarm, GATES};
use crate::os::fork;
use crate::os::lock::unpoisoned;
use crate::wait::StepHistory;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

const CALL: &str = "waiting for a counter";
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// Once every awaited value has come, a stream can still be stuck if the counter runs backwards.
const IDLE_LOOK_EVERY: Duration = Duration::from_millis(150);

pub(super) struct Progress {
    pub page: Page,
    pub history: StepHistory,
    state: Mutex<State>,
    waker: Waker,
}

struct State {
    reached: u64,
    /// Why the counter ended, once it has. The writer sees the presence go.
    presence: Result<Presence>,
    /// The values that streams wait for, each with its deadline.
    awaited: Vec<(u64, Instant)>,
    next_look: Option<(Instant, Alarm)>,
}

struct Look(Weak<Progress>);

impl Wake for Look {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(|progress| progress.look());
    }
}

impl Progress {
    pub fn new(page: Page, presence: Presence) -> Arc<Self> {
        let state =
            State { reached: 0, presence: Ok(presence), awaited: Vec::new(), next_look: None };
        Arc::new_cyclic(|this| Self {
            page,
            history: StepHistory::default(),
            state: Mutex::new(state),
            waker: Arc::new(Look(this.clone())).into(),
        })
    }

    /// Fails if the value has not come and never will.
    pub fn has_reached(&self, value: u64) -> Result<bool> {
        self.settle(&mut *self.lock()?, value)
    }

    /// Returns `None` if `value` has come. Otherwise it returns a deadline, `limit` from now, and sees
    /// that a stream which waits for the value is freed by then.
    pub fn begin_stream_wait(&self, value: u64, limit: Duration) -> Result<Option<Instant>> {
        let state = &mut *self.lock()?;
        if self.settle(state, value)? {
            return Ok(None);
        }
        let now = Instant::now();
        self.look_by(state, now + limit.min(LOOK_EVERY))?;
        state.awaited.retain(|(value, _)| *value > state.reached);
        let deadline = now + limit.min(MAX_HOLD);
        state.awaited.push((value, deadline));
        Ok(Some(deadline))
    }

    /// Forgets a wait that the driver refused, so that its deadline does not end the counter.
    pub fn withdraw_stream_wait(&self, value: u64, deadline: Instant) {
        let Ok(mut state) = self.lock() else { return };
        if let Some(index) = state.awaited.iter().position(|it| *it == (value, deadline)) {
            state.awaited.remove(index);
        }
    }

    fn lock(&self) -> Result<MutexGuard<'_, State>> {
        fork::check(CALL)?;
        Ok(unpoisoned(self.state.lock()))
    }

    fn settle(&self, state: &mut State, value: u64) -> Result<bool> {
        self.read(state);
        if state.reached < value && state.presence.as_mut().is_ok_and(|it| !it.peer_is_there()) {
            // The writer may have stored a value just before it went.
            self.read(state);
            let cause = "the writer has exited, or has dropped its end";
            state.end(ErrorKind::PeerGone, cause);
        }
        match &state.presence {
            Err(ending) if state.reached < value => Err(ending.clone()),
            _ => Ok(state.reached >= value),
        }
    }

    fn read(&self, state: &mut State) {
        if state.presence.is_err() {
            return;
        }
        match self.page.word().load(Ordering::Acquire) {
            word if (state.reached..=MAX_VALUE).contains(&word) => state.reached = word,
            word => state.end(
                ErrorKind::MalformedHandle,
                &format!("the writer is faulty, and stored {word}"),
            ),
        }
    }

    fn look(&self) {
        let state = &mut *unpoisoned(self.state.lock());
        let now = Instant::now();
        let _ = self.settle(state, u64::MAX);
        state.awaited.retain(|(value, _)| *value > state.reached);
        if let Some((value, _)) = state.awaited.iter().find(|(_, deadline)| *deadline <= now) {
            let cause = format!("a stream's wait for {value} reached its time limit");
            state.end(ErrorKind::GateExpired, &cause);
        }
        let next = if state.presence.is_err() {
            state.awaited.clear();
            let was_intact =
                self.page.word().swap(FREES_EVERY_WAIT, Ordering::AcqRel) == FREES_EVERY_WAIT;
            now + if was_intact { LOOK_EVERY } else { LOOK_EVERY / 100 }
        } else {
            let deadline = state.awaited.iter().map(|(_, deadline)| *deadline).min();
            deadline.map_or(now + IDLE_LOOK_EVERY, |deadline| deadline.min(now + LOOK_EVERY))
        };
        state.next_look = None;
        // This is the timer's own thread, so it cannot fail to start.
        let _ = self.look_by(state, next);
    }

    fn look_by(&self, state: &mut State, time: Instant) -> Result<()> {
        if state.next_look.as_ref().is_none_or(|(planned, _)| *planned > time) {
            state.next_look = Some((time, GATES.set(time, &self.waker)?));
        }
        Ok(())
    }
}

impl State {
    fn end(&mut self, kind: ErrorKind, cause: &str) {
        if self.presence.is_ok() {
            let advice = format!(
                "{cause}, so the counter has ended at {}; streams that waited for more have run on \
                 without their data",
                self.reached
            );
            self.presence = Err(Error::new(kind, CALL, advice));
        }
    }
}
