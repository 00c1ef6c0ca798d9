//! Finds the interpreter, which a program may load, start and finalise at any time.

use super::layout::Layout;
use super::lifetimes::{self, AtExit};
use super::memory::{self, WORD};
use super::symbols::{self, Symbols};
use rustix::time::{ClockId, Timespec, clock_gettime};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// What each launch reads comes first.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Interpreter {
    /// The count of `lifetimes::endings` while this one runs.
    endings: u64,
    this_thread_state: unsafe extern "C" fn() -> usize,
    /// The addresses of `_PyRuntime._finalizing` and `PyCode_Type.tp_dealloc`.
    finalizing: usize,
    dealloc: usize,
    pub layout: Layout,
    pub runtime: usize,
    pub code_type: usize,
    at_exit: AtExit,
}

impl Interpreter {
    fn loaded() -> Option<Self> {
        let symbols = Symbols::of_first_interpreter();
        let layout = Layout::of(&symbols)?;
        let (runtime, code_type) = (symbols.runtime?, symbols.code_type?);
        let this_thread_state = with_exposed_provenance::<()>(symbols.this_thread_state?);
        let at_exit = with_exposed_provenance::<()>(symbols.at_exit?);
        Some(Self {
            endings: 0,
            // SAFETY: the function has this signature.
            this_thread_state: unsafe {
                std::mem::transmute::<*const (), unsafe extern "C" fn() -> usize>(this_thread_state)
            },
            finalizing: runtime + layout.runtime.finalizing,
            // A type's name is followed by two sizes.
            dealloc: code_type + layout.object.type_name + 3 * WORD,
            layout,
            runtime,
            code_type,
            // SAFETY: as above.
            at_exit: unsafe { std::mem::transmute::<*const (), AtExit>(at_exit) },
        })
    }

    /// Returns the interpreter if it runs and its layout checks out. Until then the loader may
    /// still be at work on its library, so we call nothing in it.
    fn attach(self) -> Option<Self> {
        let endings = lifetimes::endings();
        memory::copy_word(self.runtime + self.layout.runtime.first_interpreter)
            .filter(|first| *first != 0)?;
        memory::copy_word(self.finalizing).filter(|thread| *thread == 0)?;
        let name = memory::copy_word(self.code_type + self.layout.object.type_name)?;
        memory::copy(name, 5).filter(|name| name == b"code\0")?;
        // SAFETY: the interpreter runs, and its type is laid out as we expect.
        unsafe { lifetimes::watch(self.dealloc, self.at_exit) };
        Some(Self { endings, ..self })
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        lifetimes::endings() != self.endings
    }

    /// Returns whether frames can be read now. Call this only if it has not ended.
    ///
    /// Finalising frees the states of daemon threads, even of one that is in a driver call. It
    /// leaves their frames alone, so a walk that has begun can go on.
    #[inline]
    pub fn is_readable(&self) -> bool {
        // SAFETY: both are words in the interpreter's library, which is still loaded.
        unsafe {
            AtomicUsize::from_ptr(with_exposed_provenance_mut(self.finalizing)).load(SeqCst) == 0
                && lifetimes::is_watching(self.dealloc)
        }
    }

    /// Returns the address of the calling thread's state, if it has one that can be read.
    #[inline]
    pub fn this_thread(&self) -> Option<usize> {
        // SAFETY: the function only reads a thread-local value, and needs no GIL.
        let state = unsafe { (self.this_thread_state)() };
        (state != 0 && self.is_readable()).then_some(state)
    }
}

/// Looks for a running interpreter, at next to no cost while there is none.
#[derive(Default)]
pub struct Search {
    last_look: Timespec,
    changes: u64,
    loaded: Option<Box<Interpreter>>,
}

impl Search {
    /// Looks once in each tick of the kernel's clock. Python takes longer than that to start.
    #[inline]
    pub fn running(&mut self) -> Option<Interpreter> {
        let now = clock_gettime(ClockId::MonotonicCoarse);
        if now == self.last_look {
            return None;
        }
        self.last_look = now;
        self.look()
    }

    #[cold]
    fn look(&mut self) -> Option<Interpreter> {
        let changes = symbols::changes();
        if std::mem::replace(&mut self.changes, changes) != changes {
            self.loaded = Interpreter::loaded().map(Box::new);
        }
        self.loaded.as_ref()?.attach()
    }
}
