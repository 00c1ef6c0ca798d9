//! Lists the interpreter's threads, while they come and go.

use super::interpreter::Interpreter;
use super::layout::ThreadLayout;
use super::memory::{Memory, Snapshot, int_in};

/// Where glibc keeps a thread's kernel id, from its `pthread_t`. The kernel clears it when the
/// thread ends, and a fork brings it up to date. 3.10 has no such id of its own.
const ID_IN_PTHREAD: usize = if cfg!(target_arch = "x86_64") { 0x2d0 } else { 0xd0 };

/// A walk ends after this many states, since a list that is torn may be a loop.
const MAX_STATES: usize = 1 << 15;
const MAX_ATTEMPTS: usize = 16;

#[derive(Clone, Copy)]
pub struct Thread {
    pub id: i32,
    pub state: usize,
}

/// Returns the newest first. A thread has one state for each interpreter that it has entered.
pub fn list(memory: &mut Snapshot, interpreter: &Interpreter) -> Vec<Thread> {
    let attempt = |_| {
        memory.renew();
        list_once(memory, interpreter)
    };
    (0..MAX_ATTEMPTS).find_map(attempt).unwrap_or_default()
}

/// Returns `None` if the list changed under us.
fn list_once(memory: &mut Snapshot, interpreter: &Interpreter) -> Option<Vec<Thread>> {
    let (runtime, layout) = (&interpreter.layout.runtime, &interpreter.layout.thread);
    let mut threads = Vec::new();
    let mut steps = 0..MAX_STATES;
    let mut owner = memory.word(interpreter.runtime + runtime.first_interpreter)?;
    while owner != 0 {
        steps.next()?;
        let mut previous = 0;
        let mut state = memory.word(owner.wrapping_add(runtime.first_thread))?;
        while state != 0 {
            steps.next()?;
            memory.word(state.wrapping_add(layout.previous)).filter(|it| *it == previous)?;
            threads.extend(id_of(memory, layout, state).map(|id| Thread { id, state }));
            previous = state;
            state = memory.word(state.wrapping_add(layout.next))?;
        }
        owner = memory.word(owner.wrapping_add(runtime.next_interpreter))?;
    }
    Some(threads)
}

/// Returns the kernel's id for the thread that has this state, if that thread is alive.
pub fn id_of(memory: &mut Snapshot, layout: &ThreadLayout, state: usize) -> Option<i32> {
    let pthread = memory.word(state.wrapping_add(layout.pthread))?;
    let id = memory.view(pthread.wrapping_add(ID_IN_PTHREAD), size_of::<i32>())?;
    let id = int_in(id, 0).filter(|id| *id > 0)?;
    let Some(offset) = layout.kernel_id else { return Some(id) };
    // A thread that ended by `pthread_exit` leaves its state behind, and its `pthread_t` is used
    // again. Python's own id shows that, but is out of date for the thread that made a fork.
    let pythons = memory.word(state.wrapping_add(offset))?;
    (pythons == id as usize || std::process::id() == id as u32).then_some(id)
}

#[test]
fn glibc_keeps_the_id_where_we_look() {
    // SAFETY: this call has no conditions.
    let address = unsafe { libc::pthread_self() } as usize + ID_IN_PTHREAD;
    let id = int_in(&super::memory::copy(address, 4).unwrap(), 0);
    assert_eq!(id, Some(rustix::thread::gettid().as_raw_nonzero().get()));
}
