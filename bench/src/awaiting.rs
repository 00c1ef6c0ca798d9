//! How late an await is, and what it costs the tasks beside it.

use crate::gpu::{Gpu, Result};
use crate::libraries::{Lane, NAMES, runtime};
use crate::measure::{Tally, micros, note, percentile};
use crate::observer::Observer;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;

pub fn lateness(gpu: &'static Gpu) -> Result {
    let (runtime, observer) = (runtime(gpu, 4)?, Arc::new(Observer::start(gpu)?));
    let block = |runtime: &Runtime, lane: &Arc<Lane>, length: Duration, waits: usize| {
        let (lane, observer) = (lane.clone(), observer.clone());
        let task = runtime.spawn(async move {
            let mut lateness = Vec::new();
            for _ in 0..waits {
                let kernel =
                    lane.request(gpu, false, |stream| observer.launch(stream, length)).await;
                lateness.push(observer.lateness(kernel));
            }
            lateness
        });
        runtime.block_on(task).unwrap()
    };
    let race = |length: Duration| {
        let mut lanes = [0, 1, 2, 3].map(|library| (Lane::new(gpu, library), Tally::default()));
        lanes.iter().for_each(|(lane, _)| drop(block(&runtime, lane, length, 8)));
        for _ in 0..4 {
            lanes.iter_mut().for_each(|(lane, tally)| {
                observer.tally(tally, || block(&runtime, lane, length, 25))
            });
        }
        lanes.map(|(_, tally)| tally)
    };
    let length = Duration::from_millis(5);
    for length in [length, Duration::from_micros(200)] {
        for (tally, name) in race(length).iter().zip(NAMES) {
            note(format!("steady {length:?}, {name}"), tally);
        }
    }

    // A neighbour that always has work shares one worker with a future that polls itself.
    let (shared, stop) = (self::runtime(gpu, 1)?, Arc::new(AtomicBool::new(false)));
    let [alone, beside] = [false, true].map(|awaiting| {
        stop.store(false, Relaxed);
        let neighbour = shared.spawn(turns(stop.clone()));
        if awaiting {
            drop(block(&shared, &Lane::new(gpu, 0), length, 60))
        } else {
            std::thread::sleep(60 * length)
        }
        stop.store(true, Relaxed);
        shared.block_on(neighbour).unwrap()
    });
    let describe = |gaps: &[f64]| {
        format!(
            "mean {:.2} µs, p99 {:.2}",
            gaps.iter().sum::<f64>() / gaps.len() as f64,
            percentile(gaps, 99)
        )
    };
    note(
        "a busy task's time between turns",
        format!("alone {}; beside an awaiting task {}", describe(&alone), describe(&beside)),
    );
    Ok(())
}

async fn turns(stop: Arc<AtomicBool>) -> Vec<f64> {
    let mut gaps = Vec::with_capacity(1 << 22);
    while !stop.load(Relaxed) {
        let yielded = Instant::now();
        tokio::task::yield_now().await;
        gaps.push(micros(yielded.elapsed()));
    }
    gaps
}
