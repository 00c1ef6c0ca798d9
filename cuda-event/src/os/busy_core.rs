//! Tells whether a thread's core has had other work to do while the thread slept.
//!
//! Beside one busy process, the scheduler lets a sleeper in at once, so no wake-up is late. But
//! each of them takes time from that process. Only the kernel's count of idle time shows this.
//!
//! A container may have another file mounted over the kernel's. That of lxcfs numbers the cores
//! afresh, and can count the container's work alone, so nothing is concluded from such a file.

use rustix::fs::{PROC_SUPER_MAGIC, statfs};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The kernel counts in hundredths of a second, so a core that idles for 5% of this time shows it.
const INTERVAL: Duration = Duration::from_millis(200);

struct Reading {
    taken: Instant,
    text: String,
}

/// Returns whether the calling thread's core has never idled since the last reading. The process
/// takes one reading in each interval, and every other call returns false.
pub fn was_busy(now: Instant) -> bool {
    static LAST: Mutex<Option<Reading>> = Mutex::new(None);
    let Ok(mut last) = LAST.try_lock() else { return false };
    if last.as_ref().is_some_and(|last| now - last.taken < INTERVAL) {
        return false;
    }
    let text = read_if_the_kernels("/proc/stat".as_ref()).unwrap_or_default();
    // rustix's form of this call crashes under valgrind.
    // SAFETY: it takes no pointer. A failure gives -1, which names no core.
    let core = unsafe { libc::sched_getcpu() };
    let was_busy = last.as_ref().is_some_and(|last| never_idled(core, &last.text, &text));
    *last = Some(Reading { taken: now, text });
    was_busy
}

fn read_if_the_kernels(path: &Path) -> Option<String> {
    let is_the_kernels = statfs(path).ok()?.f_type == PROC_SUPER_MAGIC;
    is_the_kernels.then(|| std::fs::read_to_string(path).ok())?
}

/// A sandbox may give counts that never move, and those show nothing.
fn never_idled(core: i32, before: &str, after: &str) -> bool {
    let both = ticks(core, before).zip(ticks(core, after));
    both.is_some_and(|(before, after)| after.idle == before.idle && after.busy > before.busy)
}

struct Ticks {
    busy: u64,
    idle: u64,
}

fn ticks(core: i32, text: &str) -> Option<Ticks> {
    let name = format!("cpu{core} ");
    let line = text.lines().find_map(|line| line.strip_prefix(&name))?;
    let counts: Vec<u64> = line.split_whitespace().map_while(|it| it.parse().ok()).collect();
    let [user, nice, system, idle, waiting_for_io, ..] = counts[..] else { return None };
    Some(Ticks { busy: user + nice + system, idle: idle + waiting_for_io })
}

#[test]
fn a_core_is_busy_only_if_it_worked_and_never_idled() {
    let before = "cpu  9 0 9 9 0\ncpu1 5 0 5 70 2 0\ncpu10 5 0 5 70 2 0\nintr 4";
    let busy_after = |counts| never_idled(1, before, &format!("cpu10 9 0 9 70 2\ncpu1 {counts}"));
    assert!(busy_after("25 0 5 70 2 0") && busy_after("5 20 5 70 2"));
    for counts in ["24 0 5 71 2 0", "24 0 5 70 3 0", "5 0 5 70 2 0", "25 0", "many"] {
        assert!(!busy_after(counts), "{counts}");
    }
    assert!(!never_idled(2, before, before) && !never_idled(1, "", ""));
}

#[test]
fn counts_from_another_file_system_are_not_read() {
    let stand_in = std::env::temp_dir().join(format!("cuda-event-stat-{}", std::process::id()));
    std::fs::write(&stand_in, "cpu0 5 0 5 70 2 0").unwrap();
    let read = read_if_the_kernels(&stand_in);
    std::fs::remove_file(stand_in).unwrap();
    assert_eq!(read, None);
    assert!(read_if_the_kernels("/proc/self/stat".as_ref()).is_some_and(|text| !text.is_empty()));
}
