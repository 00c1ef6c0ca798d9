//! Makes frames on the GPU for a PyTorch process, frames.py, which checks each of them.
//!
//! One counter says that a frame is ready, and another that its buffer is free again.

use cuda_event::{Completion, Context, CounterReader, CounterWriter, Stream};
use cudarc::driver::{CudaContext, result, sys};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

const WORDS: usize = 1 << 20;
const FRAMES: u32 = 100;
const LIMIT: Duration = Duration::from_secs(30);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut socket, theirs) = UnixStream::pair()?;
    socket.set_read_timeout(Some(LIMIT))?; // importing PyTorch can take over 10 s
    let script = ["-c", include_str!("frames.py")];
    let mut consumer = Command::new("python3").args(script).stdin(OwnedFd::from(theirs)).spawn()?;

    // Sharing the memory is your CUDA library's job.
    let cudarc = CudaContext::new(0)?;
    cudarc.bind_to_thread()?;
    let mut handle = sys::CUipcMemHandle { reserved: [0; 64] };
    // SAFETY: the context is current, and the pointer is to a local.
    let buffer = unsafe {
        let buffer = result::malloc_sync(4 * WORDS)?;
        sys::cuIpcGetMemHandle(&mut handle, buffer).result().map(|()| buffer)?
    };
    socket.write_all(&handle.reserved.map(|byte| byte as u8))?;

    let context = Context::primary(0)?;
    let stream = Stream::new(&context)?;
    let ready = CounterWriter::offer(&context, &socket)?;
    let free = CounterReader::accept(&context, &socket)?;
    for frame in 1..=FRAMES {
        free.reaching(u64::from(frame) - 1).wait_timeout(LIMIT)?;
        // SAFETY: the buffer has that many words, and is never freed.
        unsafe { sys::cuMemsetD32Async(buffer, frame, WORDS, stream.as_raw().cast()) }.result()?;
        ready.signal(&stream, frame.into())?;
    }
    if consumer.wait()?.success() { Ok(()) } else { Err("the consumer failed".into()) }
}
