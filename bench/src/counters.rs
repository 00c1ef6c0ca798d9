//! Counters between processes, beside the driver's shareable events.

use crate::gpu::{Gpu, Result};
use crate::measure::{Tally, micros, percentile, process_cpu, verdict};
use cuda_event::{Completion, Context, CounterReader, CounterWriter, ErrorKind, Stream, StreamExt};
use peer::{LIMIT, start};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

mod frames;
pub mod peer;

const STEP: Duration = Duration::from_millis(5);
const STEPS: u64 = 100;
const ROUNDS: u64 = 4;

pub fn run(gpu: &'static Gpu) -> Result {
    frames::run(gpu)?;
    seen_from_the_host(gpu)?;
    kills(&gpu.ctx)
}

pub fn serve(role: &str) -> Result {
    let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let ctx = Context::primary(0)?;
    match role {
        "frames" => frames::check(&ctx, &socket),
        "steps" => signal_steps(&ctx, &socket),
        _ => signal_until_killed(&ctx, &socket),
    }
}

/// The system's monotonic clock, which both processes share.
fn now() -> f64 {
    micros(crate::measure::cpu_time(libc::CLOCK_MONOTONIC))
}

/// For each byte that it is sent, runs one step and answers with when a spin saw it end.
fn signal_steps(ctx: &Context, mut socket: &UnixStream) -> Result {
    let (kernels, stream) = (support::Kernels::load(ctx)?, Stream::new(ctx)?);
    let writer = CounterWriter::offer(ctx, socket)?;
    for step in 1..=ROUNDS * STEPS {
        socket.read_exact(&mut [0])?;
        kernels.spin(&stream, STEP)?;
        writer.signal(&stream, step)?;
        let marker = stream.mark()?;
        socket.write_all(&[0])?;
        while !marker.is_complete()? {}
        socket.write_all(&now().to_ne_bytes())?;
    }
    Ok(())
}

fn seen_from_the_host(gpu: &Gpu) -> Result {
    let (mut child, mut socket) = start("steps")?;
    let (reader, stream) = (CounterReader::accept(&gpu.ctx, &socket)?, Stream::new(&gpu.ctx)?);
    let mut values = 1..;
    let mut by_counter = || -> Result<f64> {
        socket.write_all(&[0])?;
        socket.read_exact(&mut [0])?;
        reader.reaching(values.next().unwrap_or_default()).wait()?;
        let (seen, mut spun) = (now(), [0; 8]);
        socket.read_exact(&mut spun)?;
        Ok(seen - f64::from_ne_bytes(spun))
    };
    let by_marker = |spins: bool| -> Result<f64> {
        gpu.kernels.spin(&stream, STEP)?;
        let (marker, began) = (stream.mark()?, Instant::now());
        while spins && !marker.is_complete()? {}
        marker.wait()?;
        Ok(micros(began.elapsed()))
    };
    let [mut counter, mut marker, mut spin] = [(); 3].map(|()| Tally::default());
    let cpu = || process_cpu().as_secs_f64();
    let steps =
        |step: &mut dyn FnMut() -> Result<f64>| (0..STEPS).map(|_| step().unwrap()).collect();
    for _ in 0..ROUNDS {
        counter.add(cpu, || steps(&mut by_counter));
        marker.add(cpu, || steps(&mut || by_marker(false)));
        spin.add(cpu, || steps(&mut || by_marker(true)));
    }
    child.wait()?;
    let (marker_late, marker_cpu) = (marker.median() - spin.median(), marker.cpu_percent());
    verdict(
        counter.median() <= marker_late + 5.0 && counter.cpu_percent() <= marker_cpu + 3.0,
        "the end of a 5 ms step, after a spin sees it: within 5 µs and 3 points of a marker",
        counter,
        format!("{marker_late:.1} µs, {marker_cpu:.1}% CPU"),
    );
    Ok(())
}

/// Sends a byte before each signal, so that the reader knows which values cannot have come.
fn signal_until_killed(ctx: &Context, mut socket: &UnixStream) -> Result {
    let (stream, writer) = (Stream::new(ctx)?, CounterWriter::offer(ctx, socket)?);
    for value in 1..=200 {
        socket.write_all(&[0])?;
        writer.signal(&stream, value)?;
        std::thread::sleep(Duration::from_micros(200 * value));
    }
    Ok(())
}

fn kills(ctx: &Context) -> Result {
    const KILLS: usize = 200;
    const AT_ONCE: usize = 10;
    let (stream, mut random) = (Stream::non_blocking(ctx)?, fastrand::Rng::with_seed(1));
    let (mut delays, mut wrong) = (Vec::new(), 0);
    for _ in 0..KILLS / AT_ONCE {
        // Starting CUDA takes most of the time, so several do that together.
        let writers = (0..AT_ONCE).map(|_| start("killed")).collect::<Result<Vec<_>>>()?;
        for (mut child, mut socket) in writers {
            let reader = CounterReader::accept(ctx, &socket)?;
            let (never, passed) = (reader.stream_wait(&stream, 1000, LIMIT)?, stream.mark()?);
            std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
            let killed = Instant::now();
            child.kill()?;
            wrong += usize::from(!passed.wait().is_err_and(|it| it.kind() == ErrorKind::PeerGone));
            delays.push(micros(killed.elapsed()) / 1e3);
            stream.clear_broken_waits()?;
            child.wait()?;
            let begun = socket.read_to_end(&mut Vec::new())? as u64;
            for wait in [never, reader.reaching(begun + 1)] {
                wrong +=
                    usize::from(!wait.wait().is_err_and(|it| it.kind() == ErrorKind::PeerGone));
            }
        }
    }
    let longest = percentile(&delays, 100);
    verdict(
        longest <= 200.0 && wrong == 0,
        format!("the writer is killed {KILLS} times: every wait ends within 200 ms, and fails"),
        format!("{longest:.0} ms at most, and {wrong} wrong"),
        format!("median {:.0} ms, from the signal that kills", percentile(&delays, 50)),
    );
    Ok(())
}
