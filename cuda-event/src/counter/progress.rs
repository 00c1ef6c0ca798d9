//! What the reader knows of a counter, and the freeing of streams that wait in vain.
//!
//! A stream waits on the shared words, so the only way to free it is to store a great value there.
//! Before that the counter *ends*: the last true value is saved, the waits for more get their
//! verdicts, and the words are never believed again. The store is repeated, since a slow writer can
//! overwrite it before the device has looked.
//!
//! A signal behind a broken wait is still stored, so the writer first lowers a second word, the
//! *ceiling*. A stream waits for the value, and then for the ceiling to be as high. So that signal
//! frees no stream until we have ended the counter, and lowered the ceilings of our own writers too.
//!
//! The gates' thread does this. Nothing here calls the driver, so no stuck stream can delay it.

use super::page::{FREES_EVERY_WAIT, Failure, MAX_VALUE, Page, Word};
use super::presence::Presence;
use crate::cuda::gate::MAX_HOLD;
use crate::cuda::verdict::Verdict;
use crate::error::{Error, ErrorKind, Result};
use crate::os::alarm::{Alarm, GATES};
use crate::os::fork;
use crate::os::lock::unpoisoned;
use crate::wait::StepHistory;
use std::collections::VecDeque;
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
    /// The streams' waits that have no verdict yet, by rising value.
    awaited: VecDeque<StreamWait>,
    next_look: Option<(Instant, Alarm)>,
}

struct StreamWait {
    value: u64,
    deadline: Instant,
    verdict: Arc<Verdict>,
}

struct Look(Weak<Progress>);

impl Wake for Look {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(|progress| progress.look());
    }
}

impl Progress {
    pub fn new(page: Page, presence: Presence) -> Arc<Self> {
        page.word(Word::Ceiling).store(FREES_EVERY_WAIT, Ordering::SeqCst);
        let state =
            State { reached: 0, presence: Ok(presence), awaited: VecDeque::new(), next_look: None };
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

    /// Returns false if `value` has come. Otherwise it sees that a stream which waits for the value
    /// is freed within `limit`. `verdict` is given in every case, now or later.
    pub fn begin_stream_wait(
        &self,
        value: u64,
        limit: Duration,
        verdict: &Arc<Verdict>,
    ) -> Result<bool> {
        let state = &mut *self.lock()?;
        if self.settle(state, value).inspect_err(|ending| _ = verdict.fail(ending))? {
            verdict.fulfil();
            return Ok(false);
        }
        let now = Instant::now();
        self.look_by(state, now + limit.min(LOOK_EVERY)).inspect_err(|_| _ = verdict.fulfil())?;
        let deadline = now + limit.min(MAX_HOLD);
        let index = state.awaited.partition_point(|wait| wait.value <= value);
        state.awaited.insert(index, StreamWait { value, deadline, verdict: verdict.clone() });
        Ok(true)
    }

    /// Forgets a wait that the driver refused, so that its deadline does not end the counter.
    pub fn withdraw_stream_wait(&self, verdict: &Arc<Verdict>) {
        let Ok(mut state) = self.lock() else { return };
        state.awaited.retain(|wait| !Arc::ptr_eq(&wait.verdict, verdict));
        verdict.fulfil();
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
        // The ceiling is lowered before a bad value is stored, so it is read afterwards.
        let load = |word| self.page.word(word).load(Ordering::SeqCst);
        let (value, ceiling) = (load(Word::Value), load(Word::Ceiling));
        if !(state.reached..=MAX_VALUE).contains(&value) {
            let cause = format!("the writer is faulty, and stored {value}");
            return state.end(ErrorKind::MalformedHandle, &cause);
        }
        state.reach(value.min(ceiling).max(state.reached));
        if value >= ceiling {
            state.end(ErrorKind::PeerGone, Failure::describe(load(Word::Failure)));
        }
    }

    fn look(&self) {
        let state = &mut *unpoisoned(self.state.lock());
        let now = Instant::now();
        let _ = self.settle(state, u64::MAX);
        if let Some(wait) = state.awaited.iter().find(|wait| wait.deadline <= now) {
            let cause = format!("a stream's wait for {} reached its time limit", wait.value);
            state.end(ErrorKind::GateExpired, &cause);
        }
        let next = if state.presence.is_err() {
            let free = |word| self.page.word(word).swap(FREES_EVERY_WAIT, Ordering::SeqCst);
            let was_intact = [Word::Value, Word::Ceiling].map(free) == [FREES_EVERY_WAIT; 2];
            now + if was_intact { LOOK_EVERY } else { LOOK_EVERY / 100 }
        } else {
            let deadline = state.awaited.iter().map(|wait| wait.deadline).min();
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
            let ending = Error::new(kind, CALL, advice);
            self.awaited.drain(..).for_each(|wait| _ = wait.verdict.fail(&ending));
            self.presence = Err(ending);
        }
    }

    fn reach(&mut self, value: u64) {
        self.reached = value;
        while let Some(wait) = self.awaited.front().filter(|wait| wait.value <= value) {
            wait.verdict.fulfil();
            self.awaited.pop_front();
        }
    }
}

impl Drop for Progress {
    /// Every stream has passed its wait by now, and was not freed by us.
    fn drop(&mut self) {
        if !fork::in_child() {
            unpoisoned(self.state.get_mut()).reach(u64::MAX);
        }
    }
}
