//! The calling thread's frames. They cannot change while it is in a call of ours.

use super::chain::{self, Fingerprint};
use super::interpreter::{Interpreter, Search};
use super::known_stacks::KnownStacks;
use super::lifetimes::{self, Time};
use super::memory::InPlace;
use super::stack::Stack;

/// Keep one for each thread.
#[derive(Default)]
pub struct OwnStack {
    reader: Option<Box<Reader>>,
    search: Search,
}

#[repr(C)]
struct Reader {
    known: KnownStacks,
    interpreter: Interpreter,
    memory: InPlace,
}

impl OwnStack {
    /// Returns the calling thread's frames, whether or not it has the GIL.
    ///
    /// A stack that this thread has had before takes no allocation, lock or system call.
    #[inline]
    pub fn read(&mut self) -> Stack {
        if self.reader.as_ref().is_none_or(|reader| reader.interpreter.has_ended()) {
            self.reader = self.search.running().map(Reader::new);
        }
        self.reader.as_mut().and_then(|reader| reader.read()).unwrap_or_default()
    }
}

impl Reader {
    #[cold]
    fn new(interpreter: Interpreter) -> Box<Self> {
        Box::new(Self { known: KnownStacks::default(), interpreter, memory: InPlace::new() })
    }

    fn read(&mut self) -> Option<Stack> {
        let layout = &self.interpreter.layout;
        let thread_state = self.interpreter.this_thread()?;
        let top = chain::top_frame(&mut self.memory, layout, thread_state).filter(|it| *it != 0)?;
        let now = lifetimes::now();
        let mut fingerprint = Fingerprint::EMPTY;
        chain::walk(&mut self.memory, layout.frame, top, |it| fingerprint = fingerprint.and(&it))?;
        self.known.get(fingerprint, now).or_else(|| self.learn(top, fingerprint, now))
    }

    #[cold]
    fn learn(&mut self, top: usize, fingerprint: Fingerprint, now: Time) -> Option<Stack> {
        let mut links = Vec::new();
        chain::walk(&mut self.memory, self.interpreter.layout.frame, top, |it| links.push(it))?;
        Some(self.known.learn(&self.interpreter, fingerprint, &links, now))
    }
}
