//! The thread that opened a scope, which for a loaded profile was in another process.

use std::sync::Arc;
use std::thread::{self, Thread, ThreadId};

/// The thread that opened a scope. Within a profile, two are equal if they are the same thread.
#[derive(Clone, Debug)]
pub struct ScopeThread(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Live(Thread),
    /// The name's address tells the threads apart.
    #[cfg_attr(not(feature = "trace"), expect(dead_code))]
    Loaded(Arc<Option<String>>),
}

pub(crate) type ThreadIdentity = Result<ThreadId, *const Option<String>>;

impl ScopeThread {
    pub(crate) fn current() -> Self {
        Self(Kind::Live(thread::current()))
    }

    #[cfg(feature = "trace")]
    pub(crate) fn loaded(name: Option<String>) -> Self {
        Self(Kind::Loaded(Arc::new(name)))
    }

    /// Returns the thread's name, if it has one.
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Kind::Live(thread) => thread.name(),
            Kind::Loaded(name) => name.as_deref(),
        }
    }

    /// Returns the thread's id, or `None` in a loaded profile, since an id cannot be stored.
    pub fn id(&self) -> Option<ThreadId> {
        self.identity().ok()
    }

    /// Returns what no other thread of the profile has.
    pub(crate) fn identity(&self) -> ThreadIdentity {
        match &self.0 {
            Kind::Live(thread) => Ok(thread.id()),
            Kind::Loaded(name) => Err(Arc::as_ptr(name)),
        }
    }
}

impl PartialEq for ScopeThread {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}
