//! Awaits and times work on a cudarc stream, and gives a cudarc event a deadline.

use cuda_event::{Completion, Context, Event, StreamExt, Timeline};
use std::sync::Arc;
use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let theirs = cudarc::driver::CudaContext::new(0)?;
    let (stream, other) = (theirs.new_stream()?, theirs.new_stream()?);
    let kernels = support::Kernels::load(&Context::try_from(&theirs)?)?;

    let (launched, timing) = stream.time(|| kernels.spin(&stream, Duration::from_millis(5)))?;
    launched?;
    let their_event = Arc::new(stream.record_event(None)?);
    other.wait_event(&their_event)?;
    let marker = other.mark()?;
    tokio::runtime::Runtime::new()?.block_on(async { marker.await })?;

    Event::try_from(their_event)?.wait_timeout(Duration::ZERO)?;
    println!("the kernel on cudarc's stream took {:.2?}", timing.wait_elapsed()?);
    Ok(())
}
