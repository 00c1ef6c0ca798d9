//! Checks that our threads and tasks stop before a driver's exit handler tears it down.

use super::{LONG, Outcome, SHORT, eventually, finish, is_child, this_test};
use cuda_event::{Context, Error, Gate, Profiler, Stream, StreamExt};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

static PROFILER: LazyLock<Profiler> = LazyLock::new(Profiler::new);
static COLLECTED: AtomicUsize = AtomicUsize::new(0);

extern "C" fn like_a_drivers_handler() {
    drop(PROFILER.host_scope("at exit"));
    std::thread::sleep(60 * SHORT);
    println!("collected {}", COLLECTED.load(SeqCst));
}

/// Exits a process in which the profiler's thread started before `start_driver` ran.
pub fn threads_stop_before_a_later_driver<T>(start_driver: impl FnOnce() -> T) -> Outcome {
    if is_child() {
        let _hook = PROFILER.on_spans(|spans| _ = COLLECTED.fetch_add(spans.len(), SeqCst))?;
        drop(PROFILER.host_scope("early"));
        eventually(|| COLLECTED.load(SeqCst) == 1);
        // SAFETY: the handler stays loaded.
        unsafe { libc::atexit(like_a_drivers_handler) };
        let _context = start_driver();
        std::process::exit(7);
    }
    let (code, output) = finish(&mut this_test());
    assert!(code == Some(7) && output.contains("collected 1"), "{code:?}: {output}");
    Ok(())
}

pub type Task<'a> = Pin<&'a mut dyn Future<Output = Result<(), Error>>>;

/// Exits a process while `executor` runs a pending task, which an exit handler then waits for.
pub fn a_pending_task_is_left_alone_at_first(executor: fn(Task) -> Result<(), Error>) -> Outcome {
    static TASK: Mutex<Option<(Gate, JoinHandle<Instant>, Instant)>> = Mutex::new(None);
    extern "C" fn at_exit() {
        let (gate, task, began) = TASK.lock().unwrap().take().unwrap();
        gate.open().unwrap();
        let slept = task.join().unwrap() - began;
        println!("left alone at first: {}", slept >= Duration::from_secs(1));
    }
    if is_child() {
        let stream = Stream::non_blocking(&Context::primary(0)?)?;
        // SAFETY: the handler stays loaded. It runs after ours, which our first thread registers.
        unsafe { libc::atexit(at_exit) };
        let gate = stream.hold(LONG)?;
        let mut future = stream.mark()?.into_future();
        let (sender, pending) = mpsc::channel();
        let task = std::thread::spawn(move || {
            let announced = std::future::poll_fn(|cx| {
                let poll = Pin::new(&mut future).poll(cx);
                _ = sender.send(());
                poll
            });
            executor(pin!(announced)).map(|()| Instant::now()).unwrap()
        });
        pending.recv()?;
        *TASK.lock().unwrap() = Some((gate, task, Instant::now()));
        std::process::exit(7);
    }
    let (code, output) = finish(&mut this_test());
    assert!(code == Some(7) && output.contains("left alone at first: true"), "{code:?}: {output}");
    Ok(())
}
