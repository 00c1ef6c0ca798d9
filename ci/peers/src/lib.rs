//! Makes the examples on the manual's page about other crates doc tests.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/other-crates.md")]
mod other_crates {}
