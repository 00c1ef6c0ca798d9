//! Times work on a cust stream. Any crate that exposes its raw handles can be used this way.

use cuda_event::{BorrowedStream, Context, Timeline};
use cust::stream::{Stream, StreamFlags};
use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _theirs = cust::quick_init()?;
    let their_stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;

    // cust made the primary context current, so we can hold it too.
    let context = Context::current()?;
    // SAFETY: the stream is in that context, and outlives the borrow.
    let stream = unsafe { BorrowedStream::from_raw(&context, their_stream.as_inner().cast()) };

    let kernels = support::Kernels::load(&context)?;
    let (launched, timing) = stream.time(|| kernels.spin(stream, Duration::from_millis(5)))?;
    launched?;
    println!("the kernel on cust's stream took {:.2?}", timing.wait_elapsed()?);
    Ok(())
}
