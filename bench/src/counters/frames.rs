//! Frames of 4 MB, which one process writes and another checks, through one buffer.

use super::peer::{LIMIT, start};
use crate::gpu::{Gpu, Result};
use crate::measure::{median, micros, verdict};
use cuda_event::{
    Completion, Context, CounterReader, CounterWriter, Event, EventFlags, IpcHandle, Stream,
    StreamExt,
};
use cudarc::driver::{result, sys};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::ptr::{from_mut, null_mut};
use std::time::{Duration, Instant};
use support::{Word, cuda};

const WORDS: usize = 1 << 20;
/// The host waits after this many frames, so that its queue never fills.
const FRAMES_A_ROUND: u32 = 100;
/// One round in eleven uses events, which leaves 100,000 frames for the counter.
const ROUNDS: u32 = 1100;

fn uses_events(frame: u32) -> bool {
    (frame - 1) / FRAMES_A_ROUND % 11 == 5
}

/// One process's ways to hand the buffer over and to get it back.
struct End<'a> {
    stream: Stream,
    socket: &'a UnixStream,
    counters: (CounterWriter, CounterReader),
    events: (Event, Event),
    /// The host's time in those calls, without its waits for the other host.
    spent: Duration,
}

impl<'a> End<'a> {
    fn new(ctx: &Context, mut socket: &'a UnixStream, offers_first: bool) -> Result<Self> {
        let (offer, accept) =
            (|| CounterWriter::offer(ctx, socket), || CounterReader::accept(ctx, socket));
        let counters = if offers_first {
            (offer()?, accept()?)
        } else {
            let reader = accept()?;
            (offer()?, reader)
        };
        let ours = Event::with_flags(ctx, EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING)?;
        let mut handle = [0; 64];
        socket.write_all(ours.ipc_handle()?.as_bytes())?;
        socket.read_exact(&mut handle)?;
        // SAFETY: each process keeps its event until both have finished the frames.
        let theirs = unsafe { Event::open_ipc(ctx, &IpcHandle::try_from(&handle[..])?) }?;
        let stream = Stream::non_blocking(ctx)?;
        Ok(Self { stream, socket, counters, events: (ours, theirs), spent: Duration::ZERO })
    }

    fn give(&mut self, frame: u32) -> Result {
        let began = Instant::now();
        if uses_events(frame) {
            self.events.0.record(&self.stream)?;
            self.socket.write_all(&[0])?;
        } else {
            self.counters.0.signal(&self.stream, frame.into())?;
        }
        self.spent += began.elapsed();
        Ok(())
    }

    fn take(&mut self, frame: u32) -> Result {
        // An event means its latest record, so this must first hear that it was recorded.
        uses_events(frame).then(|| self.socket.read_exact(&mut [0])).transpose()?;
        let began = Instant::now();
        if uses_events(frame) {
            self.stream.wait_event(&self.events.1)?;
        } else {
            drop(self.counters.1.stream_wait(&self.stream, frame.into(), LIMIT)?);
        }
        self.spent += began.elapsed();
        Ok(())
    }
}

pub fn run(gpu: &Gpu) -> Result {
    let (mut child, mut socket) = start("frames")?;
    support::make_current(&gpu.ctx)?;
    let mut handle = sys::CUipcMemHandle { reserved: [0; 64] };
    // SAFETY: the context is current, and the pointer is to a local.
    let buffer = unsafe {
        let buffer = result::malloc_sync(4 * WORDS)?;
        sys::cuIpcGetMemHandle(&mut handle, buffer).result().map(|()| buffer)?
    };
    socket.write_all(&handle.reserved.map(|byte| byte as u8))?;
    let mut end = End::new(&gpu.ctx, &socket, true)?;
    let (mut trips, mut host) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for first in (0..ROUNDS).map(|round| 1 + round * FRAMES_A_ROUND) {
        let began = Instant::now();
        for frame in first..first + FRAMES_A_ROUND {
            // SAFETY: the buffer has that many words, and is never freed.
            unsafe { sys::cuMemsetD32Async(buffer, frame, WORDS, end.stream.as_raw().cast()) }
                .result()?;
            end.give(frame)?;
            end.take(frame)?;
        }
        end.stream.mark()?.wait()?;
        let (way, each) = (usize::from(uses_events(first)), |time| micros(time / FRAMES_A_ROUND));
        trips[way].push(each(began.elapsed()));
        host[way].push(each(std::mem::take(&mut end.spent)));
    }
    end.counters.1.reaching((ROUNDS * FRAMES_A_ROUND).into()).wait()?;
    let mut wrong = [0; 4];
    end.socket.write_all(&[0])?;
    end.socket.read_exact(&mut wrong)?;
    child.wait()?;
    let (trips, host) = (trips.map(|it| median(&it)), host.map(|it| median(&it)));
    let wrong = u32::from_ne_bytes(wrong);
    verdict(
        trips[0] <= 1.05 * trips[1] && host[0] <= 0.7 * host[1] && wrong == 0,
        "100,000 frames to and fro: as fast as events, on 0.7 of the host's time, with no wrong word",
        format!("{:.0} µs, host {:.1} µs, {wrong} wrong", trips[0], host[0]),
        format!("{:.0} µs, host {:.1} µs", trips[1], host[1]),
    );
    Ok(())
}

/// The other process.
pub fn check(ctx: &Context, mut socket: &UnixStream) -> Result {
    support::make_current(ctx)?;
    let (kernels, wrong, mut bytes) = (support::Kernels::load(ctx)?, Word::new(ctx)?, [0; 64]);
    socket.read_exact(&mut bytes)?;
    let handle = sys::CUipcMemHandle { reserved: bytes.map(|byte| byte as _) };
    let ptx = concat!(include_str!("count_wrong.ptx"), "\0");
    let (mut buffer, mut module, mut kernel) = (0, null_mut(), null_mut());
    // SAFETY: the exporter never frees the buffer, the image is a C string, and the pointers are to locals.
    unsafe {
        sys::cuIpcOpenMemHandle_v2(&mut buffer, handle, 1).result()?;
        cuda!(cuModuleLoadData(&mut module, ptx.as_ptr().cast()))?;
        cuda!(cuModuleGetFunction(&mut kernel, module, c"count_wrong".as_ptr()))?;
    }
    let (mut end, mut count) = (End::new(ctx, socket, false)?, wrong.address());
    for mut frame in 1..=ROUNDS * FRAMES_A_ROUND {
        end.take(frame)?;
        let arguments = &mut [
            from_mut(&mut buffer).cast(),
            from_mut(&mut frame).cast(),
            from_mut(&mut count).cast(),
        ];
        // SAFETY: these are the kernel's arguments, and the buffer has a word for each thread.
        unsafe { kernels.launch(&end.stream, kernel, (WORDS as u32 / 512, 512), arguments) }?;
        end.give(frame)?;
        if frame % FRAMES_A_ROUND == 0 {
            end.stream.mark()?.wait()?;
        }
    }
    socket.read_exact(&mut [0])?;
    Ok(socket.write_all(&wrong.get().to_ne_bytes())?)
}
