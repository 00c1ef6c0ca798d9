//! What the program's threads ask of the watchdog. Each waits for the answer, within a bound.

use super::dump;
use crate::cancellation::Uncancellable;
use crate::driver::{self, Real};
use crate::fault_kinds::FaultKind;
use crate::python::OwnStack;
use crate::queues::{Context, Origin, faults};
use crate::ranks::Answer;
use crate::settings;
use crate::sync::{self, IS_ACTIVE, shielded};
use cuda_event::sys::CUresult;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

/// This leaves room for output that is not being read.
const MAX_WAIT: Duration = Duration::from_millis(1200);

static REQUESTS: OnceLock<Sender<Request>> = OnceLock::new();

pub struct Request {
    pub purpose: Purpose,
    /// The thread goes on when this is dropped.
    _done: Sender<()>,
}

pub enum Purpose {
    Fault(FailedCall),
    Answer(Sender<Answer>),
    Exit,
}

pub struct FailedCall {
    pub name: &'static str,
    pub returned: faults::Returned,
    pub origin: Origin,
}

pub fn open() -> Receiver<Request> {
    let (sender, requests) = channel();
    let _ = REQUESTS.set(sender);
    requests
}

fn ask(purpose: Purpose) {
    let (_done, done) = channel();
    if REQUESTS.get().is_some_and(|requests| requests.send(Request { purpose, _done }).is_ok()) {
        let for_dump = if settings::inherited().dump { dump::PATIENCE } else { Duration::ZERO };
        let _ = done.recv_timeout(MAX_WAIT + for_dump);
    }
}

/// Returns where the process stands. Only a thread of ours may call this, since it has no bound.
pub fn answer() -> Option<Answer> {
    let (sender, answer) = channel();
    REQUESTS.get()?.send(Request { purpose: Purpose::Answer(sender), _done: channel().0 }).ok()?;
    answer.recv().ok()
}

/// Lets the watchdog say that a stall has ended, and print the totals.
pub fn finish() {
    ask(Purpose::Exit);
}

/// If the call has returned a fault, this returns once that has been reported.
#[inline]
pub fn check_for_fault(call: &'static Real, result: CUresult) {
    if result != CUresult::CUDA_SUCCESS && FaultKind::of(result).is_some() {
        shielded(|| report_fault(call.name, result));
    }
}

#[cold]
fn report_fault(name: &'static str, code: CUresult) {
    if !IS_ACTIVE.load(SeqCst) {
        return;
    }
    let _uncancellable = Uncancellable::new();
    let context = driver::current_context().and_then(Context::find);
    if !faults::is_old(context) {
        let origin = Origin { thread: sync::this_thread(), stack: OwnStack::default().read() };
        ask(Purpose::Fault(FailedCall { name, returned: (code, context), origin }));
    }
}
