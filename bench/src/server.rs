//! An async server that keeps many short, timed kernels in flight.

use crate::gpu::{Gpu, Result};
use crate::libraries::{Lane, NAMES, runtime};
use crate::measure::{median, process_cpu, verdict};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;

/// Returns requests a second, and CPU in percent of a core.
pub fn serve(
    gpu: &'static Gpu,
    runtime: &Runtime,
    lanes: &[Arc<Lane>; 4],
    requests_each: u32,
) -> [f64; 2] {
    let (began, cpu) = (Instant::now(), process_cpu());
    let client = |lane: Arc<Lane>| async move {
        for _ in 0..requests_each {
            let request = lane
                .request(gpu, true, |stream| gpu.kernels.spin(stream, Duration::from_micros(200)));
            tokio::time::timeout(Duration::from_secs(5), request).await.unwrap().unwrap();
        }
    };
    let clients: Vec<_> =
        lanes.iter().cycle().take(64).map(|lane| runtime.spawn(client(lane.clone()))).collect();
    runtime.block_on(async {
        for client in clients {
            client.await.unwrap();
        }
    });
    let wall = began.elapsed();
    [
        f64::from(64 * requests_each) / wall.as_secs_f64(),
        100.0 * (process_cpu() - cpu).div_duration_f64(wall),
    ]
}

pub fn run(gpu: &'static Gpu) -> Result {
    let runtime = runtime(gpu, 4)?;
    let lanes = [0, 1, 2, 3].map(|library| [(); 4].map(|()| Lane::new(gpu, library)));
    let rounds = [20, 150, 150, 150]
        .map(|requests| lanes.each_ref().map(|lanes| serve(gpu, &runtime, lanes, requests)));
    let figure = |library: usize, which: usize| {
        median(&rounds[1..].iter().map(|round| round[library][which]).collect::<Vec<_>>())
    };
    let describe = |library: usize| {
        format!("{} {:.0}/s, {:.0}% CPU", NAMES[library], figure(library, 0), figure(library, 1))
    };
    let best = (1..4).max_by(|a, b| figure(*a, 0).total_cmp(&figure(*b, 0))).unwrap();
    verdict(
        figure(0, 0) >= 0.99 * figure(best, 0) && figure(0, 1) <= 0.6 * figure(best, 1),
        "server: 0.99 of the best peer's rate, at most 0.6 of its CPU",
        describe(0),
        [1, 2, 3].map(describe).join("; "),
    );
    Ok(())
}
