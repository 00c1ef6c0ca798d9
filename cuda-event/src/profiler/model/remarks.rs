//! What the code that opens scopes has said of those that it could not open.

use crate::text::{clip_name, format_clipped, shortened};
use std::collections::BTreeMap;

const MAX_REASONS: usize = 4096;
const MAX_EXPLANATION_BYTES: usize = 1024;

/// This is part of the stored form, so a field that is added needs a default.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "trace", derive(serde::Serialize, serde::Deserialize))]
pub struct Remarks {
    /// The counts of missed spans, by name and then by reason.
    missed: BTreeMap<String, BTreeMap<String, u64>>,
    /// How many counts there are in all.
    #[cfg_attr(feature = "trace", serde(skip))]
    reasons: usize,
    if_empty: Option<String>,
}

impl Remarks {
    /// Returns false if there is no room for a new name or reason.
    pub fn count_missed(&mut self, name: &str, reason: &str) -> bool {
        let (name, reason) = (clip_name(name.into()), format_clipped(&reason));
        if let Some(count) = self.missed.get_mut(&*name).and_then(|it| it.get_mut(&reason)) {
            *count += 1;
        } else if self.reasons < MAX_REASONS {
            self.reasons += 1;
            self.missed.entry(name.into()).or_default().insert(reason, 1);
        } else {
            return false;
        }
        true
    }

    /// Returns each name with a reason and a count.
    pub fn missed(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        self.missed.iter().flat_map(|(name, reasons)| {
            reasons.iter().map(move |(reason, count)| (&**name, &**reason, *count))
        })
    }

    pub fn missed_of(&self, name: &str) -> u64 {
        self.missed.get(name).map_or(0, |it| it.values().copied().fold(0, u64::saturating_add))
    }

    pub fn explain_if_empty(&mut self, text: &str) {
        self.if_empty = Some(shortened(&text, MAX_EXPLANATION_BYTES));
    }

    pub fn if_empty(&self) -> Option<&str> {
        self.if_empty.as_deref()
    }

    /// Takes the counts, and leaves the explanation in place.
    pub fn drain(&mut self) -> Self {
        std::mem::replace(self, Self { if_empty: self.if_empty.clone(), ..Self::default() })
    }
}
