//! Checks that our threads stop before a driver's exit handler tears it down.

use super::{Outcome, SHORT, eventually, finish, is_child, this_test};
use cuda_event::Profiler;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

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
