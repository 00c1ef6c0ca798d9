//! An async server: 64 requests in flight on 4 streams, each with a timeout and its own GPU time.

mod support;

use cuda_event::{Context, Stream, Timeline};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use support::Kernels;
use tokio::task::JoinSet;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const STREAMS: usize = 4;
const IN_FLIGHT: usize = 64;
const REQUESTS_EACH: u32 = 100;
const KERNEL: Duration = Duration::from_micros(200);
const TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the request's own time on the GPU.
async fn serve(kernels: &Kernels, stream: &Mutex<Stream>) -> Result<Duration> {
    let (launched, timing) = {
        // The lock keeps other requests' work from falling between the two timestamps.
        let stream = stream.lock().map_err(|error| error.to_string())?;
        stream.time(|| kernels.spin(&*stream, KERNEL))?
    };
    launched?;
    Ok(tokio::time::timeout(TIMEOUT, timing).await??)
}

#[tokio::main]
async fn main() -> Result<()> {
    let context = Context::primary(0)?;
    let kernels = Arc::new(Kernels::load(&context)?);
    let (began, mut clients) = (Instant::now(), JoinSet::new());
    for _ in 0..STREAMS {
        let stream = Arc::new(Mutex::new(Stream::new(&context)?));
        for _ in 0..IN_FLIGHT / STREAMS {
            let (kernels, stream) = (kernels.clone(), stream.clone());
            clients.spawn(async move {
                let mut on_gpu = Duration::ZERO;
                for _ in 0..REQUESTS_EACH {
                    on_gpu += serve(&kernels, &stream).await?;
                }
                Result::Ok(on_gpu)
            });
        }
    }
    let on_gpu: Duration = clients.join_all().await.into_iter().sum::<Result<_>>()?;
    let requests = IN_FLIGHT as u32 * REQUESTS_EACH;
    let rate = f64::from(requests) / began.elapsed().as_secs_f64();
    println!(
        "{requests} requests at {rate:.0} a second, each {:.1?} on the GPU",
        on_gpu / requests
    );
    Ok(())
}
