//! What `/proc` says about this user's processes, which need not be able to answer.

use super::files;
use crate::queues::follower;
use rustix::time::{ClockId, clock_gettime};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

/// The unit of times in `/proc`.
const TICK: Duration = Duration::from_millis(10);
/// The kernel's flag for a process that has not called `exec` since it was forked.
const FORKED: u32 = 0x40;

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: u32,
    pub name: String,
    pub parent: u32,
    /// In ticks since the host started. It tells this process from others that have had its id.
    pub started: u64,
    pub is_stopped: bool,
    pub is_asleep: bool,
    /// Reading its variables or arguments could block too.
    pub is_blocked: bool,
    pub is_forked: bool,
    /// Where its variables lie in its memory. That changes when it runs another program.
    pub environment_address: u64,
}

/// Returns the live processes of this user, in the order of their ids.
pub fn all() -> Vec<Entry> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let own = entries.filter(|it| it.metadata().is_ok_and(|it| it.uid() == files::user()));
    own.filter_map(|it| Entry::of(it.file_name().to_str()?.parse().ok()?)).collect()
}

impl Entry {
    /// Returns `None` if the process has ended, even if its parent has yet to learn of that.
    pub fn of(id: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{id}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        let (state, threads) = (*fields.first()?, *fields.get(17)?);
        (!matches!(state, "Z" | "X") || threads != "1").then_some(())?;
        Some(Self {
            id,
            name: name.into(),
            parent: fields.get(1)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
            is_stopped: matches!(state, "T" | "t"),
            is_asleep: state == "S",
            is_blocked: state == "D",
            is_forked: fields.get(6)?.parse::<u32>().ok()? & FORKED != 0,
            environment_address: fields.get(47).and_then(|it| it.parse().ok()).unwrap_or(0),
        })
    }

    pub fn is_alive(&self) -> bool {
        Self::of(self.id).is_some_and(|now| now.started == self.started)
    }

    pub fn age(&self) -> Duration {
        let now = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
        now.saturating_sub(TICK.mul_f64(self.started as f64))
    }

    /// Whether it has started CUDA under the command, and so has our threads.
    pub fn is_watched(&self) -> bool {
        self.has_thread(|name| name == follower::THREAD_NAME)
    }

    pub fn has_thread(&self, is_named: impl Fn(&str) -> bool) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id)).into_iter().flatten();
        let mut names = threads.flatten().flat_map(|it| fs::read(it.path().join("comm")));
        names.any(|name| is_named(String::from_utf8_lossy(&name).trim_end()))
    }

    /// Gives the variables that it started with.
    pub fn environment(&self) -> impl Fn(&str) -> Option<String> {
        let bytes = fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        move |name| {
            let mut pairs = bytes.split(|byte| *byte == 0);
            let value = pairs.find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
            String::from_utf8(value?.into()).ok()
        }
    }

    /// Whether one of its arguments has this text in it.
    pub fn has_in_arguments(&self, text: &str) -> bool {
        let bytes = fs::read(format!("/proc/{}/cmdline", self.id)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).contains(text)
    }
}
