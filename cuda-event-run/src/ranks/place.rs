//! Reduces an answer to a place, which is equal for ranks that stand at the same one.

use super::stored::Answer;
use crate::python::{Frame, Stack};
use crate::state::{Kind, Operation, Suspect, Thread, Trouble};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    Faulted,
    /// In a communication kernel, or in a wait on the host for its peers.
    Waiting,
    /// In other work of the device.
    Stuck,
    /// Behind work that may or may not wait for other ranks, such as a graph.
    Unclear,
    /// Elsewhere on the host, with no work on the device.
    Idle,
    Running,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub activity: Activity,
    /// The stages of a healthy pipeline stand at different lines, in such calls.
    pub is_point_to_point: bool,
    /// The kernel, and any that stands in another stream.
    kernels: Vec<String>,
    /// Files' names and lines. The folders may differ from host to host.
    lines: Vec<(String, u32)>,
}

impl Answer {
    /// Returns the operation at which the device stands, unless only the host's place matters.
    pub fn front(&self) -> Option<&Suspect> {
        let listed = &self.suspects.listed;
        let communication = listed.iter().find(|it| it.operation.kind == Kind::Communication);
        let unclear = || listed.iter().find(|it| is_unclear(&it.operation));
        let is_on_host = self.waits_for_peers && !self.waits_for_device();
        communication.or_else(|| unclear().or(listed.first()).filter(|_| !is_on_host))
    }

    pub fn main_thread(&self) -> Option<&Thread> {
        let threads = &self.state.threads;
        threads.iter().find(|it| it.name.id == self.process.id).or(threads.first())
    }

    /// Returns how many communication kernels have finished in the stream that stands at one.
    pub fn collectives(&self) -> Option<u64> {
        let front = self.front().filter(|it| it.operation.kind == Kind::Communication)?;
        Some(self.state.streams.get(front.stream)?.finished_communications)
    }

    fn waits_for_device(&self) -> bool {
        self.state.threads.iter().any(|thread| thread.wait.is_some())
    }

    /// Ranks stop at about the same time, but not at once.
    pub fn is_still(&self) -> bool {
        self.still_seconds >= self.limit_seconds / 2.0
    }

    pub fn activity(&self) -> Activity {
        match self.front().map(|front| &front.operation) {
            _ if matches!(self.trouble, Some(Trouble::Fault(_))) => Activity::Faulted,
            Some(Operation { kind: Kind::Communication, .. }) => Activity::Waiting,
            None if self.waits_for_peers => Activity::Waiting,
            _ if !self.is_still() => Activity::Running,
            Some(operation) if !is_unclear(operation) => Activity::Stuck,
            None if !self.waits_for_device() => Activity::Idle,
            _ => Activity::Unclear,
        }
    }

    pub fn place(&self) -> Place {
        let activity = self.activity();
        let operation = self.front().map(|front| &front.operation);
        let stack = match operation.map(|it| &it.origin) {
            Some(origin) if origin.stack.is_empty() => Some(&origin.earlier_stack),
            Some(origin) => Some(&origin.stack),
            None => self.main_thread().map(|thread| &thread.stack),
        };
        let frames = stack.map_or(&[][..], Stack::frames);
        let is_point_to_point = is_point_to_point(operation, frames);
        if activity == Activity::Running {
            return Place { activity, is_point_to_point, kernels: Vec::new(), lines: Vec::new() };
        }
        // An idle thread may be going round a loop in a library.
        let start = frames.iter().position(Frame::is_users).filter(|_| activity == Activity::Idle);
        let line = |it: &Frame| (it.path.rsplit('/').next().unwrap_or_default().into(), it.line);
        // A handle is an address, which differs from process to process.
        let beside =
            |front: &Suspect| self.suspects.listed.iter().find(|it| it.stream != front.stream);
        let operations = [operation, self.front().and_then(beside).map(|it| &it.operation)];
        let named = operations.into_iter().flatten().filter(|it| !is_unclear(it));
        let kernels = named.map(|it| it.name.clone()).collect();
        let lines = frames[start.unwrap_or(0)..].iter().map(line).collect();
        Place { activity, is_point_to_point, kernels, lines }
    }
}

fn is_unclear(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::Graph | Kind::Wait | Kind::Unnamed)
}

fn is_point_to_point(operation: Option<&Operation>, frames: &[Frame]) -> bool {
    let calls = |part| frames.iter().take(3).any(|frame| frame.function.contains(part));
    // NCCL makes an all-to-all out of sends and receives.
    let sends = operation.is_some_and(|it| it.name.contains("SendRecv")) && !calls("all_to_all");
    sends || calls("send") || calls("recv")
}
