//! Waits for every stream of a context with one event, non-blocking streams included.

mod support;

use cuda_event::{Completion, Context, Error, Event, Stream, StreamExt};
use std::time::Duration;

fn main() -> Result<(), Error> {
    let context = Context::primary(0)?;
    let (kernels, everything) = (support::Kernels::load(&context)?, Event::new(&context)?);
    let mut markers = Vec::new();
    for milliseconds in [30, 10, 20] {
        let stream = Stream::non_blocking(&context)?;
        kernels.spin(&stream, Duration::from_millis(milliseconds))?;
        markers.push((stream.mark()?, stream));
    }

    context.record_event(&everything)?;
    everything.wait()?;
    for (marker, _) in &markers {
        assert!(marker.is_complete()?);
    }
    println!("one event covered {} streams", markers.len());
    Ok(())
}
