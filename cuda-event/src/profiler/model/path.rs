//! Where a span stands in the tree of scopes.

use foldhash::quality::FixedState;
use std::hash::BuildHasher;

/// Scopes that are nested deeper share the last level.
const MAX_DEPTH: usize = 16;

/// Stands for a scope's name and for whether it is on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameHash(u64);

impl NameHash {
    pub fn of(name: &str, on_device: bool) -> Self {
        Self(FixedState::default().hash_one((name, on_device)))
    }
}

/// Two spans have the same path if they and the scopes around them have the same names.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "trace", derive(serde::Serialize, serde::Deserialize))]
pub struct Path {
    pub id: u64,
    /// The id of the path around it, or zero.
    pub parent: u64,
}

impl Path {
    /// `outer` has the scopes that hold the span whole, from the outermost. A scope directly inside
    /// its namesake adds no level, since requests that only overlap would make a staircase.
    pub fn of(outer: impl IntoIterator<Item = NameHash>, own: NameHash) -> Self {
        let mut last = None;
        let names = outer.into_iter().take(MAX_DEPTH).chain([own]);
        names.filter(|name| last.replace(*name) != Some(*name)).fold(Self::default(), Self::child)
    }

    pub fn child(self, name: NameHash) -> Self {
        Self { id: FixedState::default().hash_one((self.id, name.0)), parent: self.id }
    }
}
