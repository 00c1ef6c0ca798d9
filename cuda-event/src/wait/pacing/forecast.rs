//! Predicts the next step's length from the last few.
//!
//! Lengths that lie close together form a group. A group's next length is predicted as the median
//! of its last three, which follows drift and ignores one odd step. The errors that this rule has
//! made so far give the width of the *window* in which the step is likely to end.

use std::ops::Range;
use std::time::Duration;

const SAMPLES: usize = 16;
/// A group gets a window if it has a quarter of the samples or the latest two, so no more can.
const MAX_WINDOWS: usize = 5;
/// Lengths are in one group if they differ by less than this many µs, or this share.
const GROUP_GAP: f32 = 60.0;
const GROUP_GAP_SHARE: f32 = 0.04;
/// A window is spun through, so it may be this share of the length, kept within this range of µs.
const WIDEST_SHARE: f32 = 0.05;
const WIDEST: Range<f32> = 60.0..400.0;
/// With too few samples to show their spread, they are taken to be this far off, as a share.
const ASSUMED_ERROR: f32 = 0.005;
/// An irregular step can be shorter than any so far, so it is looked for from this share of that.
const IRREGULAR_MARGIN: f32 = 0.8;

/// The latest lengths in µs, oldest first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lengths {
    micros: [f32; SAMPLES],
    count: u8,
}

/// A range of lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    pub from: Duration,
    pub to: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    /// The windows are in order, with the shortest lengths first.
    windows: [Option<Window>; MAX_WINDOWS],
    /// From this length on, the step may also end outside any window.
    pub irregular_from: Option<Duration>,
}

impl Forecast {
    pub const UNKNOWN: Self =
        Self { windows: [None; MAX_WINDOWS], irregular_from: Some(Duration::ZERO) };

    pub fn windows(&self) -> impl Iterator<Item = Window> {
        self.windows.into_iter().flatten()
    }

    pub fn is_steady(&self) -> bool {
        self.windows().count() == 1 && self.irregular_from.is_none()
    }

    /// Also looks for an end outside its windows wherever `other` would.
    pub fn as_watchful_as(self, other: &Self) -> Self {
        let irregular_from = self.irregular_from.into_iter().chain(other.irregular_from).min();
        Self { irregular_from, ..self }
    }

    /// Whether it comes from any samples at all.
    pub fn is_known(&self) -> bool {
        self.windows[0].is_some() || self.irregular_from != Some(Duration::ZERO)
    }
}

impl Lengths {
    pub fn count(&self) -> usize {
        self.count.into()
    }

    pub fn push(&mut self, length: Duration) {
        if self.count() == SAMPLES {
            self.micros.rotate_left(1);
        } else {
            self.count += 1;
        }
        self.micros[self.count() - 1] = length.as_secs_f32() * 1e6;
    }

    pub fn forecast(&self) -> Forecast {
        let samples = &self.micros[..self.count()];
        let Some(&latest) = samples.last() else { return Forecast::UNKNOWN };
        let mut sorted = samples.to_vec();
        sorted.sort_unstable_by(f32::total_cmp);
        let mut windows = Vec::new();
        let mut irregular = Vec::new();
        for group in sorted.chunk_by(|a, b| b - a < GROUP_GAP.max(a * GROUP_GAP_SHARE)) {
            let is_member = |length: &f32| (group[0]..=group[group.len() - 1]).contains(length);
            let recurs =
                4 * group.len() >= samples.len() || samples.iter().rev().take(2).all(is_member);
            let in_order: Vec<f32> = samples.iter().copied().filter(is_member).collect();
            match recurs.then(|| predict(&in_order)).flatten() {
                Some(Prediction { window, covers_nearly_all }) => {
                    windows.push(window);
                    // A length that was seen once among others may never come again.
                    let regular = covers_nearly_all && (group.len() > 1 || samples.len() == 1);
                    irregular.extend(if regular { &[] } else { group });
                }
                None => irregular.extend(group),
            }
        }
        // One odd step is not worth frequent polls, unless it is the latest, and may start a change.
        let worth_it = irregular.len() > 1 || irregular.contains(&latest);
        let shortest = irregular.first().filter(|_| worth_it);
        windows.sort_unstable();
        Forecast {
            windows: std::array::from_fn(|index| windows.get(index).copied()),
            irregular_from: shortest.map(|shortest| to_duration(shortest * IRREGULAR_MARGIN)),
        }
    }
}

struct Prediction {
    window: Window,
    covers_nearly_all: bool,
}

/// Returns `None` if the group varies too much for a spin to be likely to meet its end.
fn predict(group: &[f32]) -> Option<Prediction> {
    let next = median_of_last_three(group);
    // The first predictions have fewer than three to go on, and lag a drift by less.
    let first = if group.len() >= SAMPLES / 2 { 3 } else { 1 };
    let mut errors: Vec<f32> =
        (first..group.len()).map(|at| group[at] - median_of_last_three(&group[..at])).collect();
    if errors.len() < 3 {
        errors.extend([-ASSUMED_ERROR * next, ASSUMED_ERROR * next]);
    }
    errors.sort_unstable_by(f32::total_cmp);
    let widest = (next * WIDEST_SHARE).clamp(WIDEST.start, WIDEST.end);
    // The window leaves out the worst errors on each side: the fewest that make the window narrow enough.
    let (fewest, most) = (errors.len() / 8, errors.len() / 4);
    (fewest..=most).find_map(|left_out| {
        let (low, high) = (errors[left_out], errors[errors.len() - 1 - left_out]);
        let window = Window { from: to_duration(next + low), to: to_duration(next + high) };
        let covers_nearly_all = left_out <= fewest + 1;
        (high - low <= widest).then_some(Prediction { window, covers_nearly_all })
    })
}

fn median_of_last_three(lengths: &[f32]) -> f32 {
    match *lengths {
        [.., a, b, c] => a.max(b).min(a.min(b).max(c)),
        [.., last] => last,
        [] => 0.0,
    }
}

/// A negative length becomes zero.
fn to_duration(micros: f32) -> Duration {
    Duration::from_nanos((micros * 1e3) as u64)
}
