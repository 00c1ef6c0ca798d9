//! Adds a job's samples up into the rows of the screen.

use super::job::Process;
use crate::naming::{in_short, only_passes_on};
use crate::profile::recording::{Entry, Use, Weight};
use crate::python::{Frame, Stack};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Rows by their kinds and labels.
pub type Table<Kind = ()> = BTreeMap<(Kind, String), Row>;

#[derive(Default)]
pub struct Row {
    pub weight: Weight,
    pub count: u64,
    /// The seconds of each library frame under the user's line, and its greatest depth below that.
    library_frames: FxHashMap<Frame, (f64, usize)>,
}

#[derive(Default)]
pub struct Rows {
    pub whole: Shares,
    /// The same for each device of each process.
    pub devices: Vec<(String, Shares)>,
    /// The flag is for time in PyTorch's data loader.
    pub idle_lines: Table<(Use, bool)>,
    pub waits: Table,
    pub busy_lines: Table,
    pub kernels: Table,
    pub communication: Table,
}

#[derive(Default)]
pub struct Shares {
    pub all: Weight,
    pub idle: Weight,
    pub communication: Weight,
}

impl Shares {
    fn add(&mut self, used: Use, weight: Weight) {
        self.all += weight;
        match used {
            Use::Work => {}
            Use::Communication => self.communication += weight,
            _ => self.idle += weight,
        }
    }
}

impl Row {
    fn add(&mut self, stack: &Stack, weight: Weight) {
        self.weight += weight;
        let frames = Vec::from_iter(library_frames(stack));
        for (index, frame) in frames.iter().enumerate() {
            // A frame can be in one stack many times.
            if !frames[..index].contains(frame) {
                let (seconds, depth) = self.library_frames.entry((*frame).clone()).or_default();
                (*seconds, *depth) =
                    (*seconds + weight.seconds, (*depth).max(frames.len() - index));
            }
        }
    }

    /// Returns the innermost of the library frames that have most of the row's time.
    pub fn main_library_frame(&self) -> Option<Frame> {
        let frames = self.library_frames.iter();
        let main = frames.filter(|(_, (seconds, _))| *seconds > self.weight.seconds / 2.0);
        main.max_by_key(|(frame, (_, depth))| (*depth, *frame)).map(|(frame, _)| in_short(frame))
    }
}

/// Returns the installed packages' frames under the user's line, innermost first. Those of the
/// standard library say little: it is always `select` or `wait` that blocks.
fn library_frames(stack: &Stack) -> impl Iterator<Item = &Frame> {
    let users = stack.users_frame();
    let under = stack.frames().iter().take_while(move |frame| Some(*frame) != users);
    under.filter(|frame| frame.path.contains("-packages/") && !only_passes_on(frame))
}

fn is_in_loader(stack: &Stack) -> bool {
    stack.frames().iter().any(|frame| frame.path.ends_with("/torch/utils/data/dataloader.py"))
}

fn line_of(stack: &Stack) -> Option<String> {
    stack.users_frame().map(|frame| in_short(frame).to_string())
}

impl Rows {
    pub fn of(processes: &[Process]) -> Self {
        let mut rows = Self::default();
        for process in processes {
            let mut devices = BTreeMap::<i32, Shares>::new();
            for (entry, stack, weight) in process.entries() {
                devices.entry(entry.device).or_default().add(entry.used, weight);
                rows.add(entry, &stack, weight);
            }
            rows.devices.extend(devices.into_iter().map(|(device, shares)| {
                let name = (processes.len() > 1).then(|| process.name.clone());
                let device = (process.devices.len() > 1).then(|| format!("device {device}"));
                (Vec::from_iter(name.into_iter().chain(device)).join(", "), shares)
            }));
            for (wait, totals) in &process.recording.waits {
                let stack = process.recording.stacks.stack(wait.stack);
                // One line of the user's can hide many waits, such as a library's whole loop.
                let via = library_frames(&stack).next().map(|it| format!("\nvia {}", in_short(it)));
                let label = line_of(&stack).unwrap_or_else(|| wait.call.to_string());
                let row = rows.waits.entry(((), label + &via.unwrap_or_default())).or_default();
                row.weight += totals.idle_after;
                row.count += totals.count;
            }
        }
        rows.waits.retain(|_, row| row.count > 0);
        rows
    }

    fn add(&mut self, entry: &Entry, stack: &Stack, weight: Weight) {
        self.whole.add(entry.used, weight);
        let (line, name) = (line_of(stack), entry.operation.as_deref().unwrap_or_default());
        // The library frames of a launch nearby say nothing about this time.
        let stack = if entry.is_nearby { &Stack::default() } else { stack };
        if entry.used.is_idle() {
            let label = match line {
                Some(line) if entry.used == Use::Held => format!("behind {name}, from {line}"),
                None if entry.used == Use::Held => format!("behind {name}"),
                Some(line) if entry.is_nearby => format!("before the launch at {line}"),
                Some(line) => line,
                None => format!("before {name}"),
            };
            return self
                .idle_lines
                .entry(((entry.used, is_in_loader(stack)), label))
                .or_default()
                .add(stack, weight);
        }
        if entry.used == Use::Communication {
            let label = line.map_or(name.into(), |line| format!("{name}\n{} {line}", from(entry)));
            return self.communication.entry(((), label)).or_default().weight += weight;
        }
        self.kernels.entry(((), name.into())).or_default().weight += weight;
        if let Some(line) = line {
            let nearby = format!("after {line}, from a thread with no Python frames");
            let label = if entry.is_nearby { nearby } else { line };
            self.busy_lines.entry(((), label)).or_default().weight += weight;
        }
    }
}

fn from(entry: &Entry) -> &'static str {
    if entry.is_nearby { "launched after" } else { "launched from" }
}
