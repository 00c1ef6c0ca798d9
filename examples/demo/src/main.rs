//! Sends data in chunks through upload, kernel and download on three streams, ordered only by
//! events, and compares that with doing one thing at a time. Run it with `cargo xtask demo`.

mod cuda;
mod device;
mod opencl;

use cuda_event::{Completion, ErrorKind, Profile, Profiler, ScopeEnd};
use device::{CHUNKS, Device, Result};
use std::time::{Duration, Instant};

const STAGES: [&str; 3] = ["upload", "kernel", "download"];
const TRACE_FILE: &str = "trace.json";

/// Returns the profile, and the time from the first upload to the last download.
fn pipeline(device: &impl Device, overlap: bool) -> Result<(Profile, Duration)> {
    let profiler = Profiler::new();
    let mut tracks = Vec::new();
    for name in STAGES {
        tracks.push(profiler.track(name, device.new_stream()?)?);
    }
    let began = Instant::now();
    let mut previous: Option<ScopeEnd> = None;
    for chunk in 0..CHUNKS {
        for (stage, track) in tracks.iter().enumerate() {
            // An upload depends on nothing, unless this is the serial run.
            if let Some(end) = previous.filter(|_| stage > 0 || !overlap) {
                track.wait_for(&end)?;
            }
            let scope = track.scope(STAGES[stage])?;
            device.queue(stage, chunk, track.timeline())?;
            previous = Some(scope.end()?);
        }
    }
    previous.map_or(Ok(()), |last| last.wait())?;
    let took = began.elapsed();
    Ok((profiler.snapshot()?, took))
}

fn stir(word: u32, rounds: u32) -> u32 {
    (0..rounds).fold(word, |x, _| (x ^ (x >> 15)).wrapping_mul(0x2c1b_3c6d).wrapping_add(1))
}

fn demo<D: Device>(mut device: D) -> Result<()> {
    println!("Device: {}", device.describe()?);
    println!("Data:   {CHUNKS} chunks of {} MiB", (D::CHUNK_WORDS * 4) >> 20);
    // A prime, so that no two chunks hold the same words.
    let expected: Vec<u32> = (0..65_521).map(|word| stir(word, D::ROUNDS)).collect();
    let mut run = |overlap: bool| -> Result<(Profile, Duration)> {
        // SAFETY: nothing has been queued since the last download finished.
        unsafe { device.data() }
            .iter_mut()
            .zip((0..65_521).cycle())
            .for_each(|(word, value)| *word = value);
        let result = pipeline(&device, overlap)?;
        // SAFETY: the last download has finished, and it followed all the other work.
        let right =
            unsafe { device.data() }.iter().zip(expected.iter().cycle()).all(|(a, b)| a == b);
        if right { Ok(result) } else { Err("the device's result differs from the CPU's".into()) }
    };
    run(true)?; // warms up
    let ((_, serial), (profile, overlapped)) = (run(false)?, run(true)?);
    println!("Result: every word matches the CPU's\n\n{profile}\n");
    print_timeline(&profile);
    let gain = serial.div_duration_f64(overlapped);
    println!("\nSerial {serial:.2?}, overlapped {overlapped:.2?}: {gain:.2} times as fast");
    profile.write_chrome_trace(std::fs::File::create(TRACE_FILE)?)?;
    println!("Wrote {TRACE_FILE}, which opens in Perfetto");
    Ok(())
}

/// Draws each chunk as its number.
fn print_timeline(profile: &Profile) {
    const WIDTH: u32 = 72;
    let spans = || profile.spans().iter();
    let first = spans().map(|span| span.start()).min().unwrap_or_default();
    let last = spans().map(|span| span.start() + span.duration()).max().unwrap_or_default();
    let column = |time: Duration| {
        ((time - first).div_duration_f64(last - first) * f64::from(WIDTH - 1)) as usize
    };
    for stage in STAGES {
        let mut row = ['.'; WIDTH as usize];
        for (span, digit) in spans().filter(|span| span.name() == stage).zip('1'..) {
            row[column(span.start())..=column(span.start() + span.duration())].fill(digit);
        }
        println!("{stage:>8} {}", String::from_iter(row));
    }
}

fn choose_and_run() -> Result<()> {
    match cuda_event::Context::primary(0) {
        Ok(_) if support::is_simulated() => {
            Err("the demo does not run on the simulated driver".into())
        }
        Ok(context) => demo(cuda::Cuda::new(context)?),
        Err(error) if matches!(error.kind(), ErrorKind::NoDriver | ErrorKind::NoSuchDevice) => {
            println!("Using OpenCL, since there is no CUDA device ({error})");
            demo(opencl::OpenCl::new()?)
        }
        Err(error) => Err(error.into()),
    }
}

fn main() -> std::process::ExitCode {
    choose_and_run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            std::process::ExitCode::FAILURE
        },
        |()| std::process::ExitCode::SUCCESS,
    )
}
