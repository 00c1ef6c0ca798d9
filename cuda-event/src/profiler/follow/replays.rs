//! Turns the entries that graph replays write to the replay log into spans.
//!
//! The device numbers the runs of each captured scope, and gaps in the numbers say how many were
//! overwritten before they were read.

use super::findings::Findings;
use super::replay::Replay;
use crate::os::lock::unpoisoned;
use crate::profiler::cuda::{Calibration, LogEntry, ReplayLog, Site};
use crate::profiler::model::{
    Anchor, CapturedScope, Label, Moment, OpenReplayLog, STATED_ERROR, Sequence, Span,
};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// No more copies of one graph are followed at once. The oldest makes room, and loses its spans.
const MAX_COPIES: usize = 256;

struct KnownScope {
    captured: CapturedScope,
    /// The id of the span that its latest run has become.
    span: u64,
}

pub(super) struct Replays {
    opened: Arc<OpenReplayLog>,
    next_entry: u64,
    last_read: Instant,
    /// The captured scopes, by slot. Each stays until the log gives its slot to another of ours.
    scopes: HashMap<u16, KnownScope>,
    /// The slot of each of those scopes, by the id in its label.
    slots: HashMap<u64, u16>,
    /// The scopes that start at each site's end, by the ids in their labels.
    started_by_ends: HashMap<Site, BTreeMap<u64, Site>>,
    /// For each sequence, the order of the end that was captured last.
    last_orders: HashMap<Sequence, u64>,
    /// The replays that have run some of a sequence, and not all.
    under_way: HashMap<Sequence, Vec<Replay>>,
}

impl Replays {
    pub fn new(opened: Arc<OpenReplayLog>) -> Self {
        Self {
            next_entry: opened.first_entry,
            opened,
            last_read: Instant::now(),
            scopes: HashMap::new(),
            slots: HashMap::new(),
            started_by_ends: HashMap::new(),
            last_orders: HashMap::new(),
            under_way: HashMap::new(),
        }
    }

    pub fn learn_new_scopes(&mut self) {
        let new = std::mem::take(&mut *unpoisoned(self.opened.newly_captured.lock()));
        for captured in new {
            let slot = captured.site.slot;
            if let Some(old) = self.scopes.remove(&slot) {
                self.forget(&old.captured);
            }
            if let Some(end) = captured.starts_at_end_of {
                self.started_by_ends
                    .entry(end)
                    .or_default()
                    .insert(captured.label.id, captured.site);
            }
            self.slots.insert(captured.label.id, slot);
            self.last_orders.insert(captured.sequence, captured.end_order);
            self.scopes.insert(slot, KnownScope { captured, span: 0 });
        }
    }

    fn forget(&mut self, scope: &CapturedScope) {
        self.slots.remove(&scope.label.id);
        if let Some(end) = scope.starts_at_end_of {
            let mut sharing = self.started_by_ends.remove(&end).unwrap_or_default();
            sharing.remove(&scope.label.id);
            self.started_by_ends.extend((!sharing.is_empty()).then_some((end, sharing)));
        }
        // Without all its scopes, nothing can tell where a replay of that graph is.
        self.last_orders.remove(&scope.sequence);
        self.under_way.remove(&scope.sequence);
    }

    pub fn advance(&mut self, findings: &mut Findings) {
        if self.read(findings) {
            return;
        }
        // Entries were overwritten. A scope that lost all of its entries shows no gap in their
        // numbers, so the slots' own counts say how many runs were missed.
        self.under_way.clear();
        let log = self.opened.log.clone();
        let runs: HashMap<_, _> = self.scopes.keys().map(|&slot| (slot, log.runs(slot))).collect();
        if !self.read(findings) {
            self.under_way.clear();
        }
        for (slot, runs) in runs {
            if let Some(scope) = self.scopes.get_mut(&slot) {
                drop_runs_before(runs, &mut scope.captured, &log, findings);
            }
        }
    }

    /// Forgets where the replays are, and passes over their entries without counting them.
    pub fn skip(&mut self) {
        self.under_way.clear();
        self.next_entry = self.opened.log.ring().end();
        self.last_read = Instant::now();
        self.learn_new_scopes();
        for (&slot, scope) in &mut self.scopes {
            scope.captured.counted_runs = self.opened.log.runs(slot);
        }
    }

    /// Takes the new entries. Returns false if some were overwritten first.
    fn read(&mut self, findings: &mut Findings) -> bool {
        let opened = self.opened.clone();
        let began = Instant::now();
        let mut entries = Vec::new();
        let lost_none = opened.log.ring().read(&mut self.next_entry, &mut entries);
        let since_last_read = Moment::between(self.last_read, Instant::now());
        if lost_none {
            self.last_read = began;
        }
        // This comes after the read, so that every scope that wrote one of the entries is known.
        self.learn_new_scopes();
        let anchor = opened.clock.anchor();
        let calibration = opened.log.calibration();
        let newest = entries.last().map_or(0, LogEntry::time);
        for entry in entries {
            let sharing = self.started_by_ends.get(&entry.site).filter(|_| entry.is_end);
            let starts = Vec::from_iter(sharing.into_iter().flat_map(BTreeMap::values).copied());
            for entry in [entry].into_iter().chain(starts.iter().map(|it| entry.as_start_of(*it))) {
                let moment = place(entry.time(), anchor.as_ref(), newest, since_last_read);
                self.take(entry, moment, calibration, findings);
            }
        }
        lost_none
    }

    fn take(
        &mut self,
        entry: LogEntry,
        moment: Moment,
        calibration: Calibration,
        findings: &mut Findings,
    ) {
        let Some(KnownScope { captured, span }) = self.scopes.get_mut(&entry.site.slot) else {
            return;
        };
        let log = &self.opened.log;
        if entry.site != captured.site {
            // A forgotten scope's graph is still in use, or another profiler has the slot now.
            if entry.is_end {
                drop_runs_before(entry.run.wrapping_add(1), captured, log, findings);
            }
            return;
        }
        let sequence = captured.sequence;
        let order = if entry.is_end { captured.end_order } else { captured.label.id };
        let copies = self.under_way.entry(sequence).or_default();
        let index = Replay::find(copies, order, entry).unwrap_or_else(|| {
            copies.drain(..copies.len().saturating_sub(MAX_COPIES - 1));
            copies.push(Replay::new(captured.label.clone(), entry, moment));
            copies.len() - 1
        });
        let replay = &mut copies[index];
        replay.reach(&captured.label, order, entry, findings.next_move());
        if !entry.is_end {
            return replay.start(entry.time(), moment);
        }

        let overhead = match captured.starts_at_end_of {
            Some(_) => calibration.overhead_when_shared,
            None => calibration.overhead,
        };
        let ended = replay.end(entry.time(), overhead, captured.ending.is_sampled);
        if self.last_orders.get(&sequence).map_or(replay.open.is_empty(), |last| *last == order) {
            copies.remove(index);
            if copies.is_empty() {
                self.under_way.remove(&sequence);
            }
        }
        drop_runs_before(entry.run, captured, log, findings);
        let was_counted = (entry.run.wrapping_sub(captured.counted_runs) as i32) < 0;
        if was_counted {
            return;
        }
        captured.counted_runs = entry.run.wrapping_add(1);
        let Some((scope, length)) = ended else {
            findings.dropped += 1;
            return;
        };
        *span = scope.span;
        let mut ending = captured.ending.clone();
        // An arrow starts from the cause's span in this replay, not from its scope in the capture.
        let latest_span = |cause: &u64| Some(self.scopes.get(self.slots.get(cause)?)?.span);
        ending.causes = ending.causes.iter().filter_map(latest_span).collect();
        let tick = calibration.tick as u32;
        findings.add(Span {
            tick,
            host_bound: Some(Duration::ZERO),
            replayed: true,
            ..scope.to_span(length, ending, findings.epoch)
        });
    }

    pub fn under_way(&self) -> impl Iterator<Item = (Sequence, &Replay)> {
        self.under_way.iter().flat_map(|(sequence, copies)| copies.iter().map(|it| (*sequence, it)))
    }

    /// Forgets the replays under way, and returns how many scopes they had open.
    pub fn abandon(&mut self) -> usize {
        self.under_way
            .drain()
            .flat_map(|(_, copies)| copies)
            .flat_map(|it| it.open.into_starts())
            .count()
    }

    pub fn has_news(&self) -> bool {
        self.opened.log.ring().has_news(self.next_entry)
    }

    /// Returns the scopes that a replay has yet to start, in order.
    pub fn not_started(&self, sequence: Sequence, replay: &Replay) -> Vec<Arc<Label>> {
        let scopes = self.scopes.values().map(|scope| &scope.captured);
        let later = scopes.filter(|it| it.sequence == sequence && it.label.id > replay.order);
        let mut labels: Vec<_> = later.map(|scope| scope.label.clone()).collect();
        labels.sort_by_key(|label| label.id);
        labels
    }
}

/// Places an entry's time on the host's clock. Without a good anchor, all that is known is that the
/// newest entry was written since the last read.
fn place(time: u64, anchor: Option<&Anchor>, newest: u64, since_last_read: Moment) -> Moment {
    let seconds_after = |earlier: u64| time.wrapping_sub(earlier) as i64 as f64 / 1e9;
    let anchored = anchor.and_then(|anchor| anchor.moment.shifted(seconds_after(anchor.log_time)));
    anchored.filter(|moment| moment.error <= STATED_ERROR).unwrap_or_else(|| {
        let estimate = since_last_read.shifted(seconds_after(newest)).unwrap_or(since_last_read);
        estimate.or_surer(anchored)
    })
}

/// Counts the scope's runs before `run` as dropped, unless they have been counted already.
fn drop_runs_before(run: u32, scope: &mut CapturedScope, log: &ReplayLog, findings: &mut Findings) {
    let missed = run.wrapping_sub(scope.counted_runs) as i32;
    // Once another scope has the slot, the numbers count that one's runs too.
    if missed > 0 && log.is_current(scope.site) {
        findings.dropped += missed as u64;
        scope.counted_runs = run;
    }
}
