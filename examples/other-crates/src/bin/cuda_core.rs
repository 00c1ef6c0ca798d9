//! Awaits and times work on a cuda-core stream, and gives a cuda-core event a deadline.

use cuda_event::{Completion, Context, Event, StreamExt, Timeline};
use std::sync::Arc;
use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let theirs = cuda_core::Context::new(0)?;
    let (stream, other) = (theirs.new_stream()?, theirs.new_stream()?);
    let kernels = support::Kernels::load(&Context::try_from(&theirs)?)?;

    let (launched, timing) = stream.time(|| kernels.spin(&stream, Duration::from_millis(5)))?;
    launched?;
    let their_event = Arc::new(stream.record_event(None)?);
    // cuda-core has a wait_event of its own, which takes only its own events.
    StreamExt::wait_event(&other, stream.mark()?)?;
    let marker = other.mark()?;
    tokio::runtime::Runtime::new()?.block_on(async { marker.await })?;

    Event::try_from(their_event)?.wait_timeout(Duration::ZERO)?;
    println!("the kernel on cuda-core's stream took {:.2?}", timing.wait_elapsed()?);
    Ok(())
}
