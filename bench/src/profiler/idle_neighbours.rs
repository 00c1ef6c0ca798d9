//! What idle profilers in other processes cost a busy one on the same GPU.

use crate::gpu::{Gpu, Result};
use crate::measure::{median, verdict};
use cuda_event::{Completion, Context, Profiler, Stream, StreamExt};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use support::Graph;

/// The argument that makes this program an idle process with a profiler.
pub const FLAG: &str = "--idle-profiler";
const NEIGHBOURS: usize = 7;

/// Replays one captured scope. After that, each line of input switches the profiler on or off.
pub fn rest() -> Result {
    let (context, profiler) = (Context::primary(0)?, Profiler::new());
    support::make_current(&context)?;
    let track = profiler.track("idle", Stream::non_blocking(&context)?)?;
    Graph::capture(track.timeline(), || track.scope("once").map(drop))?.launch(track.timeline())?;
    track.timeline().mark()?.wait()?;
    println!("ready");
    for line in std::io::stdin().lines() {
        profiler.set_enabled(line?.parse()?);
    }
    Ok(())
}

pub fn slowdown(gpu: &Gpu) -> Result {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(FLAG).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut neighbours =
        (0..NEIGHBOURS).map(|_| Ok(command.spawn()?)).collect::<Result<Vec<Child>>>()?;
    for neighbour in &mut neighbours {
        BufReader::new(neighbour.stdout.as_mut().unwrap()).read_line(&mut String::new())?;
    }
    // A profiler stays ready for a second after its last span.
    std::thread::sleep(Duration::from_millis(1200));
    let stream = Stream::non_blocking(&gpu.ctx)?;
    let mut seconds_with = |enabled: bool| -> Result<f64> {
        for neighbour in &mut neighbours {
            writeln!(neighbour.stdin.as_mut().unwrap(), "{enabled}")?;
        }
        let began = Instant::now();
        (0..6000).try_for_each(|_| gpu.kernels.spin(&stream, Duration::from_micros(100)))?;
        stream.mark()?.wait()?;
        Ok(began.elapsed().as_secs_f64())
    };
    let ratios = (0..3).map(|_| Ok(seconds_with(true)? / seconds_with(false)?));
    let percent = 100.0 * (median(&ratios.collect::<Result<Vec<_>>>()?) - 1.0);
    verdict(
        percent < 0.3,
        "seven idle profilers in other processes: slow a busy one by under 0.3%",
        format!("{percent:.2}%"),
        "the same processes, switched off",
    );
    // Waiting closes a neighbour's input, which ends it.
    neighbours.iter_mut().try_for_each(|neighbour| Ok(neighbour.wait().map(drop)?))
}
