//! Shows whether the process at a counter's other end is still there.
//!
//! Each end holds a shared POSIX lock on the counter's file. The system drops that lock when its
//! process closes the file, exits or calls `exec`, and a forked child never inherits it. Unlike a
//! process id it means the same in every namespace, and unlike a pidfd it needs no new kernel.

use super::page::system;
use crate::error::Result;
use rustix::fs::FlockOperation;
use rustix::process::FlockType;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

/// Asking takes a system call, so an answer stands for this long.
const ANSWER_LASTS: Duration = Duration::from_millis(1);

/// This end is there until it is dropped.
pub(super) struct Presence {
    file: OwnedFd,
    peer_seen: Option<Instant>,
}

impl Presence {
    pub fn claim(file: OwnedFd) -> Result<Self> {
        rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockShared)
            .map_err(|error| system("locking a counter's file", error))?;
        Ok(Self { file, peer_seen: None })
    }

    pub fn file(&self) -> &OwnedFd {
        &self.file
    }

    pub fn peer_is_there(&mut self) -> bool {
        let now = Instant::now();
        if self.peer_seen.is_some_and(|seen| now - seen < ANSWER_LASTS) {
            return true;
        }
        // Only another process's lock would keep us from an exclusive one.
        let obstacle = rustix::process::fcntl_getlk(&self.file, &FlockType::WriteLock.into());
        self.peer_seen = obstacle.is_ok_and(|lock| lock.is_some()).then_some(now);
        self.peer_seen.is_some()
    }
}
