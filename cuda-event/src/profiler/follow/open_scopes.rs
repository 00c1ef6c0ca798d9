//! The scopes that a device has started and not ended, on one stream or in one replay.

use crate::profiler::model::{Ending, Label, Moment, NameHash, Path, Running, Span};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A scope's outer names are listed up to this many.
const MAX_PATH_DEPTH: usize = 32;

pub(crate) struct OpenScope<Start> {
    label: Arc<Label>,
    /// The id of the span that it will become. Each replay of a scope has its own.
    pub span: u64,
    parent: Option<Parent>,
    pub started: Moment,
    /// The device's own record of the start.
    pub start: Start,
    name: NameHash,
    /// This is set as it closes, since a scope that ends before it does not hold it.
    path: Path,
    holds_samples: bool,
}

#[derive(Clone, Copy)]
struct Parent {
    label: u64,
    span: u64,
}

impl<Start> OpenScope<Start> {
    pub fn to_span(&self, duration: Duration, ending: Ending, epoch: Instant) -> Span {
        let parent = self.parent.map(|parent| parent.span);
        Span {
            id: self.span,
            start: self.started.at - epoch,
            start_error: self.started.error,
            duration,
            path: self.path,
            holds_samples: self.holds_samples,
            ..Span::on_host(self.label.clone(), parent, ending, epoch)
        }
    }
}

/// Each is keyed by the id in its label. Ids count up, so the innermost is last.
pub(crate) struct OpenScopes<Start>(BTreeMap<u64, OpenScope<Start>>);

impl<Start> Default for OpenScopes<Start> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Start> OpenScopes<Start> {
    pub fn open(&mut self, label: Arc<Label>, span: u64, started: Moment, start: Start) {
        let outer = self.0.range(..label.id).next_back();
        let parent = outer.map(|(&label, scope)| Parent { label, span: scope.span });
        let (name, path) = (label.name_hash(), Path::default());
        self.0.insert(
            label.id,
            OpenScope { label, span, parent, started, start, name, path, holds_samples: false },
        );
    }

    pub fn close(&mut self, label: &Label, is_sampled: bool) -> Option<OpenScope<Start>> {
        let mut scope = self.0.remove(&label.id)?;
        scope.path = Path::of(self.0.range(..label.id).map(|(_, outer)| outer.name), scope.name);
        if is_sampled {
            self.0
                .range_mut(..label.id)
                .rev()
                .take(1)
                .for_each(|(_, outer)| outer.holds_samples = true);
        }
        Some(scope)
    }

    pub fn get(&self, label: &Label) -> Option<&OpenScope<Start>> {
        self.0.get(&label.id)
    }

    pub fn innermost(&self) -> Option<&Arc<Label>> {
        self.0.values().next_back().map(|scope| &scope.label)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_starts(self) -> impl ExactSizeIterator<Item = Start> {
        self.0.into_values().map(|scope| scope.start)
    }

    /// Returns them from the outermost to the innermost.
    pub fn running(&self, now: Instant) -> impl DoubleEndedIterator<Item = Running> {
        self.0.values().map(move |scope| {
            let outwards = |scope: &&OpenScope<Start>| self.0.get(&scope.parent?.label);
            let outer = std::iter::successors(Some(scope), outwards).skip(1).take(MAX_PATH_DEPTH);
            let mut outer: Vec<_> = outer.map(|scope| scope.label.clone()).collect();
            outer.reverse();
            let started = scope.started.latest().min(now);
            Running {
                id: scope.span,
                label: scope.label.clone(),
                outer,
                started,
                age: now - started,
            }
        })
    }
}
