//! A scope's keys and values.

use crate::text::{clip_name, format_clipped};
use std::fmt::Display;
use std::sync::Arc;

const MAX_USERS_KEYS: usize = 8;
/// How many values were left out, because the scope had all its keys.
const DROPPED_ARGS: &str = "dropped_args";
/// How many of the scope's waits are not drawn.
pub const DROPPED_ARROWS: &str = "dropped_arrows";
/// These neither take a user's place nor lose theirs. `cuda_event.torch` sets the first.
const OWN_KEYS: [&str; 3] = ["collectives", DROPPED_ARGS, DROPPED_ARROWS];

/// Most scopes have no arguments, and then nothing is allocated.
#[derive(Clone, Debug, Default)]
pub struct Arguments(Option<Arc<Vec<(String, String)>>>);

impl Arguments {
    pub fn set(&mut self, key: &str, value: &dyn Display) {
        let key = clip_name(key.into()).into_owned();
        let arguments = Arc::make_mut(self.0.get_or_insert_default());
        arguments.retain(|(old, _)| *old != key);
        let users_keys = arguments.iter().filter(|(key, _)| !OWN_KEYS.contains(&&**key));
        if OWN_KEYS.contains(&&*key) || users_keys.count() < MAX_USERS_KEYS {
            arguments.push((key, format_clipped(value)));
        } else {
            let dropped = self.iter().find(|(key, _)| *key == DROPPED_ARGS);
            let dropped = dropped.and_then(|(_, count)| count.parse().ok()).unwrap_or(0u64);
            self.set(DROPPED_ARGS, &dropped.saturating_add(1));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let arguments = self.0.iter().flat_map(|arguments| arguments.iter());
        arguments.map(|(key, value)| (&**key, &**value))
    }
}

impl From<Vec<(String, String)>> for Arguments {
    fn from(pairs: Vec<(String, String)>) -> Self {
        Self((!pairs.is_empty()).then(|| Arc::new(pairs)))
    }
}
