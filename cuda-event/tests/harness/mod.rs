//! What the test suites share.

#![allow(dead_code)]

pub mod exit_order;
pub mod heap;
pub mod reset;

use cuda_event::{Error, ErrorKind, Event, Stream, StreamExt, Wait};
use std::cell::Cell;
use std::fmt::Debug;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Never reached unless a test is failing.
pub const LONG: Duration = Duration::from_secs(60);
pub const SHORT: Duration = Duration::from_millis(5);

/// Checks an error's kind, and that its message has the cure.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T, Error>, kind: ErrorKind, cure: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(cure), "{error}");
}

/// Whether a wait ended at its time limit, rather than with its work or another error.
pub fn timed_out<T>(result: Result<T, Error>) -> bool {
    result.is_err_and(|error| error.kind() == ErrorKind::TimedOut)
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + LONG;
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_micros(200));
    }
}

static ANNOUNCED: AtomicUsize = AtomicUsize::new(0);

/// A blocking wait that tells `until_waiting` when it is under way, once for each thread.
pub fn announced() -> Wait {
    thread_local!(static IS_COUNTED: Cell<bool> = false.into());
    Wait::new().interrupt_if(|| {
        ANNOUNCED.fetch_add(usize::from(!IS_COUNTED.replace(true)), SeqCst);
        false
    })
}

/// Returns once this many new threads are inside `announced` waits. One test at a time may use it.
#[track_caller]
pub fn until_waiting(threads: usize) {
    eventually(|| ANNOUNCED.load(SeqCst) == threads);
    ANNOUNCED.store(0, SeqCst);
}

const CHILD: &str = "CUDA_EVENT_TEST_CHILD";

pub fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// A command that runs only the calling test again, where `is_child` is true.
pub fn this_test() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        thread::current().name().unwrap(),
        "--include-ignored",
        "--nocapture",
    ]);
    command.env(CHILD, "1").stdout(Stdio::piped());
    command
}

/// Returns the exit code and the output, and fails if the child hangs.
pub fn finish(command: &mut Command) -> (Option<i32>, String) {
    let mut child = command.spawn().unwrap();
    let deadline = Instant::now() + 3 * LONG;
    while child.try_wait().unwrap().is_none() {
        if Instant::now() > deadline {
            child.kill().unwrap();
        }
        thread::sleep(SHORT);
    }
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

/// Runs the test in a process of its own, for what kills a context or counts a process's threads.
pub fn isolated(variables: &[(&str, &str)], test: impl FnOnce() -> Outcome) -> Outcome {
    if is_child() {
        return test();
    }
    let (code, output) = finish(this_test().envs(variables.iter().copied()));
    assert!(code == Some(0) && output.contains(" 1 passed"), "{code:?}: {output}");
    output
        .lines()
        .filter_map(|line| line.split_once("measured: "))
        .for_each(|(_, note)| println!("measured: {note}"));
    Ok(())
}

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// The plainest executor.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let (mut future, waker) =
        (std::pin::pin!(future.into_future()), Arc::new(Unpark(thread::current())).into());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

pub fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    poll_with(future, Waker::noop())
}

pub fn poll_with<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    std::pin::Pin::new(future).poll(&mut Context::from_waker(waker))
}

/// The CPU time that this thread has used.
pub fn thread_cpu() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Forks, and returns whether `check` held in the child.
pub fn holds_after_fork(check: impl FnOnce() -> bool) -> bool {
    let mut status = 0;
    // SAFETY: the child runs only `check`, and leaves without unwinding or exit handlers.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(LONG.as_secs() as u32);
            let held = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
            libc::_exit(i32::from(!held.unwrap_or(false)));
        }
        libc::waitpid(child, &mut status, 0);
        // The parent's copies of what the child dropped.
        drop(check);
    }
    status == 0
}

pub fn record_external(event: &Event, stream: &Stream) -> Result<(), Error> {
    // SAFETY: a test's capture belongs to its one thread.
    unsafe { event.record_external(stream) }
}

pub fn wait_external(stream: &Stream, event: &Event) -> Result<(), Error> {
    // SAFETY: as in `record_external`.
    unsafe { stream.wait_external(event) }
}
