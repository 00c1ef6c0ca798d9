//! Follows `cudaSetDevice`, and shares streams and events with runtime API code.

use cuda_event::{
    BorrowedStream, Completion, Context, Error, Event, StreamExt, check_runtime, sys,
};

fn main() -> Result<(), Error> {
    let mut raw = std::ptr::null_mut();
    // SAFETY: the pointer is to a local.
    unsafe {
        check_runtime("cudaSetDevice", sys::cudaSetDevice(0))?;
        check_runtime("cudaStreamCreate", sys::cudaStreamCreate(&mut raw))?;
    }
    let context = Context::current()?;
    // SAFETY: the stream is in that context, and is destroyed only after its last use.
    let stream = unsafe { BorrowedStream::from_raw(&context, raw) };

    let (start, end) = (Event::new(&context)?, Event::new(&context)?);
    start.record(stream)?;
    // SAFETY: both handles are alive.
    check_runtime("cudaEventRecord", unsafe { sys::cudaEventRecord(end.as_raw(), raw) })?;
    stream.mark()?.wait()?;
    println!("{:?} from our record to the runtime's", end.elapsed_since(&start)?);

    // SAFETY: the stream is not used again.
    check_runtime("cudaStreamDestroy", unsafe { sys::cudaStreamDestroy(raw) })
}
