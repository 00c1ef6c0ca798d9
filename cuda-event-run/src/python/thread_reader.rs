//! The frames of other threads, which keep running while we read them.
//!
//! One copy of a chain may be torn, with a frame that has returned under a caller that has moved
//! on. So we take two, one straight after the other, and keep the outer part on which they agree.
//! A call that lasts less than the few microseconds between them counts as its caller's line.

use super::chain::{self, Fingerprint, Link, Owner};
use super::interpreter::{Interpreter, Search};
use super::known_stacks::KnownStacks;
use super::lifetimes::{self, Time, may_be_freed};
use super::memory::Snapshot;
use super::stack::Stack;
use super::thread_list::{self, Thread};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const MAX_ATTEMPTS: usize = 8;

/// Reads the program's threads from one of ours.
#[derive(Default)]
pub struct ThreadReader {
    reader: Option<Reader>,
    search: Search,
}

struct Reader {
    interpreter: Interpreter,
    known: KnownStacks,
    list_memory: Snapshot,
    /// The threads that `stack_of` has found with frames.
    sampled: FxHashMap<i32, (Thread, Snapshot)>,
}

impl ThreadReader {
    /// Returns each Python thread's kernel id and frames, in the order of the ids.
    pub fn threads(&mut self) -> Vec<(i32, Stack)> {
        self.reader().map(Reader::threads).unwrap_or_default()
    }

    /// Returns the frames of the thread that has this kernel id.
    pub fn stack_of(&mut self, thread: i32) -> Stack {
        self.reader().and_then(|reader| reader.stack_of(thread)).unwrap_or_default()
    }

    fn reader(&mut self) -> Option<&mut Reader> {
        if self.reader.as_ref().is_none_or(|reader| reader.interpreter.has_ended()) {
            self.reader = self.search.running().map(Reader::new);
        }
        self.reader.as_mut().filter(|reader| reader.interpreter.is_readable())
    }
}

impl Reader {
    fn new(interpreter: Interpreter) -> Self {
        let (known, list_memory, sampled) = Default::default();
        Self { interpreter, known, list_memory, sampled }
    }

    fn threads(&mut self) -> Vec<(i32, Stack)> {
        let mut stacks = BTreeMap::<i32, Stack>::new();
        for thread in thread_list::list(&mut self.list_memory, &self.interpreter) {
            let stack = stacks.entry(thread.id).or_default();
            if stack.is_empty() {
                *stack = self.read(thread, &mut Snapshot::default()).unwrap_or_default();
            }
        }
        stacks.into_iter().collect()
    }

    fn stack_of(&mut self, id: i32) -> Option<Stack> {
        let known = self.sampled.remove(&id);
        known.and_then(|(thread, memory)| self.sample(thread, memory)).or_else(|| {
            let threads = thread_list::list(&mut self.list_memory, &self.interpreter);
            self.sampled.retain(|id, _| threads.iter().any(|thread| thread.id == *id));
            let mut states = threads.into_iter().filter(|thread| thread.id == id);
            states.find_map(|thread| self.sample(thread, Snapshot::default()))
        })
    }

    fn sample(&mut self, thread: Thread, mut memory: Snapshot) -> Option<Stack> {
        let stack = self.read(thread, &mut memory)?;
        self.sampled.insert(thread.id, (thread, memory));
        Some(stack)
    }

    /// Returns `None` if the thread has no frames, or never stood still for long enough.
    fn read(&mut self, thread: Thread, memory: &mut Snapshot) -> Option<Stack> {
        for _ in 0..MAX_ATTEMPTS {
            let now = lifetimes::now();
            let first = self.chain(thread, memory);
            let Some((first, second)) = first.zip(self.chain(thread, memory)) else { continue };
            if first.is_empty() && second.is_empty() {
                break;
            }
            if let Some(stack) = self.stack(agreed(&first, &second), now) {
                return Some(stack);
            }
        }
        None
    }

    fn chain(&self, thread: Thread, memory: &mut Snapshot) -> Option<Vec<Link>> {
        let layout = &self.interpreter.layout;
        let mut links = Vec::with_capacity(64);
        memory.renew();
        // The state may have been freed, and may now be another thread's.
        if thread_list::id_of(memory, &layout.thread, thread.state) == Some(thread.id) {
            let top = chain::top_frame(memory, layout, thread.state)?;
            chain::walk(memory, layout.frame, top, |link| links.push(link))?;
        }
        // A generator that has just yielded has no caller.
        let is_cut = links.last().is_some_and(|link| link.owner == Owner::Generator);
        (!is_cut || links.len() == chain::MAX_LINKS).then_some(links)
    }

    fn stack(&mut self, links: &[Link], now: Time) -> Option<Stack> {
        let fingerprint = links.iter().fold(Fingerprint::EMPTY, Fingerprint::and);
        let known = self.known.get(fingerprint, now);
        let stack =
            known.unwrap_or_else(|| self.known.learn(&self.interpreter, fingerprint, links, now));
        let was_freed =
            lifetimes::now() != now && links.iter().any(|link| may_be_freed(link.code, now));
        (!was_freed && !stack.is_empty()).then_some(stack)
    }
}

/// Returns the outer frames that stood still, and then the next one if it has only moved on.
fn agreed<'a>(first: &'a [Link], second: &[Link]) -> &'a [Link] {
    let mut count = 0;
    for (one, other) in first.iter().rev().zip(second.iter().rev()) {
        count += usize::from((one.address, one.code) == (other.address, other.code));
        if one != other {
            break;
        }
    }
    &first[first.len() - count..]
}

#[test]
fn a_frame_is_kept_only_if_its_callers_stood_still() {
    let link = |address, code, instruction| Link {
        address,
        code,
        instruction,
        copy: 0,
        owner: Owner::Thread,
    };
    let first = [link(3, 30, 0), link(2, 20, 0), link(1, 10, 0)];
    let cases: [(&[Link], usize); 6] = [
        (&first, 3),
        (&[link(3, 30, 2), first[1], first[2]], 3),
        (&[link(3, 31, 0), first[1], first[2]], 2),
        (&[first[0], link(2, 20, 2), first[2]], 2),
        (&first[2..], 1),
        (&first[..2], 0),
    ];
    for (second, count) in cases {
        assert!(agreed(&first, second) == &first[3 - count..]);
    }
}
