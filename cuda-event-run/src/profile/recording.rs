//! All that one process's sampler has found. Its size is bounded, however long the program runs.

pub use super::stack_tree::StackId;
use super::stack_tree::StackTree;
use crate::python::{Frame, Stack};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::ops::AddAssign;
use std::sync::Arc;

/// With this many nodes and entries, a new stack keeps only the user's innermost frame.
const MAX_DETAILED: usize = 50_000;
/// With this many, it keeps none. Kernels' names are no longer kept either.
const MAX_SIZE: usize = 2 * MAX_DETAILED;

/// How some of a device's time was spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Use {
    /// Idle, in a long stretch with no launch.
    HostCode,
    /// Idle, between two launches that came close together.
    SmallLaunches,
    /// Idle, while the thread is still in a wait, or makes a launch soon after one.
    Waiting,
    /// Idle, with work queued behind a host function or a wait for something outside the device.
    Held,
    Work,
    /// Busy with communication, and nothing else.
    Communication,
}

impl Use {
    pub fn is_idle(self) -> bool {
        self < Self::Work
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub device: i32,
    pub used: Use,
    pub stack: StackId,
    /// What was running or holding the stream. For other idle time, this is the launch that ended
    /// it, and is given only if we do not know where its thread was meanwhile.
    pub operation: Option<Arc<str>>,
    /// Whether the stack is only that of a launch nearby: the next one if the device was idle, and
    /// the last that had any frames if it was busy.
    pub is_nearby: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Weight {
    pub seconds: f64,
    pub samples: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.samples += other.samples;
    }
}

/// A call that has drained a device, and where it was made.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Wait {
    pub call: Arc<str>,
    pub stack: StackId,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct WaitTotals {
    pub count: u64,
    pub idle_after: Weight,
}

#[derive(Clone, Default)]
pub struct Totals {
    pub entries: FxHashMap<Entry, Weight>,
    pub waits: FxHashMap<Wait, WaitTotals>,
}

/// What a process saves. `S` is a [`StackTree`], or a reference to one.
#[derive(Serialize, Deserialize)]
pub struct Recording<S = StackTree> {
    pub process: u32,
    pub rank: Option<u64>,
    pub stacks: S,
    pub entries: Vec<(Entry, Weight)>,
    pub waits: Vec<(Wait, WaitTotals)>,
}

/// A recording that is being made.
#[derive(Default)]
pub struct Tally {
    pub stacks: StackTree,
    pub totals: Totals,
}

impl Tally {
    fn size(&self) -> usize {
        self.stacks.len() + self.totals.entries.len() + self.totals.waits.len()
    }

    pub fn keep_stack(&mut self, stack: &Stack) -> StackId {
        let (size, frames) = (self.size(), stack.frames());
        match stack.users_frame().filter(|_| size >= MAX_DETAILED) {
            None => self.stacks.add(frames),
            Some(_) if size >= MAX_SIZE => self.stacks.add(&[Frame::gap()]),
            Some(users) => {
                let known = self.stacks.find(frames);
                known.unwrap_or_else(|| self.stacks.add(&[users.clone(), Frame::gap()]))
            }
        }
    }

    pub fn keep_name(&self, name: Arc<str>) -> Arc<str> {
        if self.size() < MAX_SIZE { name } else { "<more operations>".into() }
    }
}

#[test]
fn a_full_tally_keeps_the_users_line_and_then_stops_growing() {
    let frame = |path: &str, line| Frame { path: path.into(), line, function: "f".into() };
    let deep = |line| Stack::from(vec![frame("/site-packages/a.py", line), frame("mine.py", 1)]);
    let mut tally = Tally::default();
    let mut kept = |stack: Stack| {
        let id = tally.keep_stack(&stack);
        (tally.stacks.stack(id), tally.size())
    };
    (1..=MAX_DETAILED as u32).for_each(|line| _ = kept(deep(line)));
    assert_eq!(kept(deep(7)).0, deep(7));
    assert_eq!(kept(deep(u32::MAX)).0.frames(), [frame("mine.py", 1), Frame::gap()]);
    let last = (1..=MAX_SIZE as u32).map(|line| kept(vec![frame("new.py", line)].into())).last();
    assert_eq!(last, Some((vec![Frame::gap()].into(), MAX_SIZE)));
}
