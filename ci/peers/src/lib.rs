//! Tests the manual's pages that need other crates.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/other-crates.md")]
mod other_crates {}

/// The page shows the whole example, which needs a GPU to run.
///
/// ```
/// let page = include_str!("../../../docs/getting-started.md");
/// assert!(page.contains(include_str!("../../../examples/other-crates/src/bin/getting_started.rs")));
/// ```
#[cfg(doctest)]
mod getting_started {}
