//! The bindings against the real headers. Signatures were checked when the C was compiled.

#![allow(clippy::unnecessary_cast)]

use consumer as _;
use cuda_event_sys::*;

include!(concat!(env!("OUT_DIR"), "/abi.rs"));

unsafe extern "C" {
    safe static abi_values: [i64; VALUES];
}

#[test]
fn sizes_alignments_and_constants_match_the_c_compilers() {
    const { assert!(VALUES > 400 && SIGNATURES > 130) };
    for ((name, ours), theirs) in our_values().into_iter().zip(abi_values) {
        assert_eq!(ours, theirs, "{name}");
    }
}

#[test]
fn every_event_function_is_bound_but_those_of_execution_contexts() {
    let is_unbound = |name: &&str| matches!(resolve(name), Err(LoadError::Unknown(_)));
    let unbound: Vec<_> = EVENT_FUNCTIONS.iter().copied().filter(is_unbound).collect();
    assert!(unbound.iter().all(|name| name.starts_with("cudaExecutionCtx")), "{unbound:?}");
    if env!("TOOLKIT_VERSION") == "13.0" {
        let runtime = EVENT_FUNCTIONS.iter().filter(|name| name.starts_with("cuda")).count();
        assert_eq!((EVENT_FUNCTIONS.len() - runtime, runtime, unbound.len()), (22, 19, 0));
    }
}
