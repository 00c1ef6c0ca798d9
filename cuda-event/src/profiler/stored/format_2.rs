//! The format that is written today. Times are in nanoseconds.

use crate::error::{Error, ErrorCode, ErrorKind};
use crate::profiler::model::{
    Arguments, Ending, Label, Path, Remarks, Row, Running, ScopeThread, Span, Summary,
    ThreadIdentity, TrackLabel,
};
use crate::profiler::report::{FirstFormat, Profile};
use serde::{Deserialize, Serialize, Serializer};
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::iter::once;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

pub(super) const FORMAT: u64 = 2;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stored<Spans = Vec<StoredSpan>> {
    pub format: u64,
    pub unix_epoch: u64,
    pub process_name: Option<String>,
    /// The names of the tracks and threads, which scopes give by number.
    pub tracks: BTreeMap<usize, String>,
    pub threads: Vec<Option<String>>,
    pub spans: Spans,
    pub rows: Vec<Row>,
    pub remarks: Remarks,
    pub running: Vec<StoredRunning>,
    pub dropped: u64,
    pub unsummarised: u64,
    pub pending: usize,
    pub error: Option<StoredError>,
    pub first_format: Option<FirstFormat>,
}

/// A scope's name, track, thread and arguments.
pub(super) type StoredScope = (String, Option<usize>, usize, Vec<(String, String)>);

/// Most spans leave out several fields, as zero or empty.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredSpan {
    pub scope: StoredScope,
    pub id: u64,
    pub parent: Option<u64>,
    /// The start, its error and the duration.
    pub times: [u64; 3],
    /// The start and the duration on the host.
    pub host: [u64; 2],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_bound: Option<u64>,
    /// For a replay, the step of its clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_tick: Option<u32>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub causes: Box<[u64]>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredRunning {
    id: u64,
    scope: StoredScope,
    outer: Vec<StoredScope>,
    start: u64,
    age: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredError {
    pub text: String,
    pub kind: String,
    pub call: String,
    pub code: Option<StoredCode>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum StoredCode {
    Driver(u32),
    Runtime(u32),
    OpenCl(i32),
}

pub(super) fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// The numbers that stand for a profile's tracks and threads.
#[derive(Default)]
struct Numbers {
    tracks: BTreeMap<usize, String>,
    threads: Vec<Option<String>>,
    of_thread: HashMap<ThreadIdentity, usize>,
}

impl Numbers {
    fn add(&mut self, label: &Label) {
        if let Some(track) = &label.track {
            self.tracks.entry(track.index).or_insert_with(|| track.key.name.to_string());
        }
        self.of_thread.entry(label.thread.identity()).or_insert_with(|| {
            self.threads.push(label.thread.name().map(String::from));
            self.threads.len() - 1
        });
    }

    fn scope(&self, label: &Label, arguments: &Arguments) -> StoredScope {
        let thread = self.of_thread[&label.thread.identity()];
        let arguments = arguments.iter().map(|(key, value)| (key.into(), value.into()));
        (label.name.to_string(), label.track_index(), thread, arguments.collect())
    }
}

/// Converts each span as it is written, so that saving needs no copy of them all.
struct SpansToWrite<'a>(&'a [Span], &'a Numbers);

impl Serialize for SpansToWrite<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(spans, numbers) = self;
        serializer.collect_seq(spans.iter().map(|span| StoredSpan {
            scope: numbers.scope(&span.label, &span.ending.arguments),
            id: span.id,
            parent: span.parent,
            times: [span.start, span.start_error, span.duration].map(nanos),
            host: [span.host_start, span.host_duration()].map(nanos),
            host_bound: span.host_bound.map(nanos),
            replay_tick: span.replayed.then_some(span.tick),
            causes: span.ending.causes.clone(),
        }))
    }
}

pub(super) fn write(profile: &Profile, output: impl Write) -> serde_json::Result<()> {
    let mut numbers = Numbers::default();
    let open = profile.running.iter().flat_map(|it| once(&it.label).chain(&it.outer));
    profile.spans.iter().map(|span| &span.label).chain(open).for_each(|label| numbers.add(label));
    let open = |label: &Arc<Label>| numbers.scope(label, &label.arguments_so_far());
    let running = |running: &Running| StoredRunning {
        id: running.id,
        scope: open(&running.label),
        outer: running.outer.iter().map(open).collect(),
        start: nanos(running.started - profile.epoch),
        age: nanos(running.age),
    };
    let stored = Stored {
        format: FORMAT,
        unix_epoch: nanos(profile.unix_epoch()),
        process_name: profile.process_name.clone(),
        tracks: numbers.tracks.clone(),
        threads: numbers.threads.clone(),
        spans: SpansToWrite(&profile.spans, &numbers),
        rows: profile.rows.clone(),
        remarks: profile.remarks.clone(),
        running: profile.running.iter().map(running).collect(),
        dropped: profile.dropped,
        unsummarised: profile.unsummarised,
        pending: profile.pending,
        error: profile.error.as_ref().map(StoredError::from),
        first_format: profile.first_format.as_deref().cloned(),
    };
    serde_json::to_writer(output, &stored)
}

impl Stored {
    /// Returns `None` if a scope has a track or a thread that is not listed.
    pub fn into_profile(self) -> Option<Profile> {
        let time = Duration::from_nanos;
        let wall_clock_epoch = UNIX_EPOCH + time(self.unix_epoch);
        let now = Instant::now();
        let epoch = now.checked_sub(wall_clock_epoch.elapsed().unwrap_or_default()).unwrap_or(now);
        let tracks =
            self.tracks.iter().map(|(&index, name)| (index, TrackLabel::loaded(index, name)));
        let tracks: BTreeMap<_, _> = tracks.collect();
        let threads: Vec<_> = self.threads.into_iter().map(ScopeThread::loaded).collect();
        let label = |(name, track, thread, arguments): StoredScope| {
            Some(Arc::new(Label {
                id: 0,
                name: name.into(),
                track: track.map_or(Some(None), |index| tracks.get(&index).cloned().map(Some))?,
                thread: threads.get(thread)?.clone(),
                thread_number: None,
                began: epoch,
                arguments: Arguments::from(arguments).into(),
            }))
        };
        let span = |span: StoredSpan| {
            let label = label(span.scope)?;
            let arguments = label.arguments_so_far();
            let [start, start_error, duration] = span.times.map(time);
            let [host_start, host_duration] = span.host.map(time);
            Some(Span {
                label,
                ending: Ending { host_duration, arguments, causes: span.causes, is_sampled: false },
                id: span.id,
                parent: span.parent,
                start,
                start_error,
                duration,
                tick: span.replay_tick.unwrap_or(0),
                host_start,
                host_bound: span.host_bound.map(time),
                replayed: span.replay_tick.is_some(),
                path: Path::default(),
                holds_samples: false,
            })
        };
        let running = |running: StoredRunning| {
            Some(Running {
                id: running.id,
                label: label(running.scope)?,
                outer: running.outer.into_iter().map(label).collect::<Option<_>>()?,
                started: epoch + time(running.start),
                age: time(running.age),
            })
        };
        // Collecting into an `Option` would copy the list each time that it grew.
        let mut spans = Vec::with_capacity(self.spans.len());
        for stored in self.spans {
            spans.push(span(stored)?);
        }
        Some(Profile {
            epoch,
            wall_clock_epoch,
            process_name: self.process_name,
            spans,
            summary: Summary::of(&self.rows, &self.remarks),
            rows: self.rows,
            remarks: self.remarks,
            running: self.running.into_iter().map(running).collect::<Option<_>>()?,
            dropped: self.dropped,
            unsummarised: self.unsummarised,
            pending: self.pending,
            error: self.error.map(Error::from),
            first_format: self.first_format.map(Arc::new),
        })
    }
}

impl From<&Error> for StoredError {
    fn from(error: &Error) -> Self {
        let code = error.code().map(|code| match code {
            ErrorCode::Driver(code) => StoredCode::Driver(code),
            ErrorCode::Runtime(code) => StoredCode::Runtime(code),
            ErrorCode::OpenCl(code) => StoredCode::OpenCl(code),
        });
        Self {
            text: error.to_string(),
            kind: error.kind().name().into(),
            call: error.call().into(),
            code,
        }
    }
}

impl From<StoredError> for Error {
    fn from(error: StoredError) -> Self {
        let code = error.code.map(|code| match code {
            StoredCode::Driver(code) => ErrorCode::Driver(code),
            StoredCode::Runtime(code) => ErrorCode::Runtime(code),
            StoredCode::OpenCl(code) => ErrorCode::OpenCl(code),
        });
        Self::loaded(ErrorKind::named(&error.kind), &error.call, code, &error.text)
    }
}
