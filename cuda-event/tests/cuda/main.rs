//! Runs on the simulated driver in CI, and unchanged on a GPU.
//!
//! Tests that need a real GPU are `#[ignore]`d, and `cargo xtask gpu-test` includes them.

#[path = "../harness/mod.rs"]
mod harness;

mod benchmark;
mod broken_waits;
mod callbacks;
mod contexts;
#[cfg(target_os = "linux")]
mod counters;
mod endings;
mod events;
mod futures;
mod gates;
mod graphs;
mod misuse;
mod model;
mod processes;
mod profiler;
mod protect;
mod recorded_again;
mod runtime;
mod soak;
mod waits;

use cuda_event::*;
use harness::*;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use support::{Graph, Kernels, WithGraph, Word, cuda};

/// One test's turn on the device: captures and holds would disturb other tests.
struct Gpu {
    ctx: Context,
    kernels: &'static Kernels,
    a: Stream,
    b: Stream,
    _turn: MutexGuard<'static, ()>,
}

fn gpu() -> Gpu {
    static TURN: Mutex<()> = Mutex::new(());
    static KERNELS: LazyLock<Kernels> =
        LazyLock::new(|| Kernels::load(&Context::primary(0).unwrap()).unwrap());
    let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let (kernels, ctx) = (&*KERNELS, Context::primary(0).unwrap());
    // A test that failed with the legacy stream held would otherwise fail every later one.
    ctx.default_stream().clear_broken_waits().unwrap();
    let [a, b] = [(); 2].map(|()| Stream::new(&ctx).unwrap());
    // The first launch loads the kernel, which would wait for any held stream.
    kernels.spin(&a, Duration::ZERO).unwrap();
    a.mark().unwrap().wait().unwrap();
    Gpu { ctx, kernels, a, b, _turn }
}

/// A gate, and a marker that stays pending behind it.
fn held(stream: impl AsStream) -> (Gate, Marker) {
    (stream.hold(LONG).unwrap(), stream.mark().unwrap())
}

fn is_stuck(stream: impl AsStream) -> bool {
    timed_out(stream.mark().unwrap().wait_timeout(4 * SHORT))
}

fn is_free(stream: impl AsStream) -> bool {
    stream.mark().unwrap().wait_timeout(LONG / 2).is_ok()
}

/// Whether the stream ran on behind a broken wait. It can then be used again.
fn ran_on(stream: impl AsStream, cause: ErrorKind) -> bool {
    let outcome = stream.mark().unwrap().wait_timeout(LONG / 2);
    stream.clear_broken_waits().unwrap();
    outcome.is_err_and(|error| error.kind() == cause) && is_free(stream)
}

/// Runs `test` with a context that is not the primary one.
fn with_second_context(test: impl FnOnce(&Context) -> Outcome) -> Outcome {
    let mut raw = std::ptr::null_mut();
    // SAFETY: all that is made from the context is gone before it is destroyed.
    unsafe {
        cuda!(cuCtxCreate(&mut raw, 0, 0))?;
        cuda!(cuCtxPopCurrent(&mut raw))?;
        test(&Context::from_raw(raw)?)?;
        Ok(cuda!(cuCtxDestroy(raw))?)
    }
}
