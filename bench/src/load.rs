//! Waiting while the process is busy with other waits.

pub mod crowds;
pub mod neighbours;
pub mod threads;

use crate::measure::median;
use crate::observer::Observer;
use cuda_event::{Marker, Stream, StreamExt};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;

const STEP: Duration = Duration::from_millis(5);
const WARM_UP: usize = 6;

/// Returns the median lateness of a task that loops on `launch` and an await that `wait` makes.
/// `launch` returns the number of its last kernel.
fn await_lateness<F: Future<Output: Send> + Send>(
    runtime: &Runtime,
    observer: &Arc<Observer>,
    stream: &Arc<Stream>,
    launch: impl Fn(&Observer, &Stream) -> u32 + Send + 'static,
    wait: impl Fn(Marker) -> F + Send + 'static,
) -> f64 {
    let (observer, stream) = (observer.clone(), stream.clone());
    let task = runtime.spawn(async move {
        let mut lateness = Vec::new();
        for _ in 0..WARM_UP + 40 {
            let kernel = launch(&observer, &stream);
            wait(stream.mark().unwrap()).await;
            lateness.push(observer.lateness(kernel));
        }
        median(&lateness[WARM_UP..])
    });
    runtime.block_on(task).unwrap()
}

fn one_step(observer: &Observer, stream: &Stream) -> u32 {
    observer.launch(stream, STEP)
}

async fn plain_await(marker: Marker) {
    marker.await.unwrap();
}
