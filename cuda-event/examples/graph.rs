//! Forks and joins streams under capture, and times each replay from inside the graph.

mod support;

use cuda_event::{Completion, Context, Error, Event, Stream, StreamExt};
use std::time::Duration;
use support::{Graph, Kernels};

fn main() -> Result<(), Error> {
    let context = Context::primary(0)?;
    support::make_current(&context)?;
    let (kernels, main, side) =
        (Kernels::load(&context)?, Stream::new(&context)?, Stream::new(&context)?);
    let (start, end) = (Event::new(&context)?, Event::new(&context)?);

    let graph = Graph::capture(&main, || {
        // SAFETY: only this thread knows of the capture.
        unsafe { start.record_external(&main) }?;
        side.wait_stream(&main)?; // fork
        kernels.spin(&main, Duration::from_millis(2))?;
        kernels.spin(&side, Duration::from_millis(3))?;
        main.wait_stream(&side)?; // join
        // SAFETY: as above.
        unsafe { end.record_external(&main) }
    })?;

    for replay in 1..=3 {
        graph.launch(&main)?;
        main.mark()?.wait()?;
        println!("replay {replay}: {:.2?}", end.elapsed_since(&start)?);
    }
    Ok(())
}
