//! An async server that replays graphs, with the profiler always on.
//!
//! It keeps 64 requests in flight on 4 streams, and exports each layer's time through `metrics`.
//! One request is made to hang for a while, and the profiler names the layer that it is in.

mod support;

use cuda_event::{Context, Error, Marker, Profiler, Stream, StreamExt, Track};
use metrics_exporter_prometheus::PrometheusBuilder;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use support::{Graph, Kernels};
use tokio::task::JoinSet;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const STREAMS: usize = 4;
const IN_FLIGHT: usize = 64;
const REQUESTS_EACH: usize = 50;
const TIMEOUT: Duration = Duration::from_secs(10);
const STALL_LIMIT: Duration = Duration::from_millis(200);

/// A model: the name and the length of each layer.
type Layers = [(&'static str, Duration); 4];

const fn model(attention: Duration) -> Layers {
    [
        ("embed", Duration::from_micros(20)),
        ("attention", attention),
        ("feed forward", Duration::from_micros(300)),
        ("sample", Duration::from_micros(40)),
    ]
}

const MODEL: Layers = model(Duration::from_micros(150));
/// The hang is a slow kernel, so it ends by itself.
const HANGING_MODEL: Layers = model(Duration::from_millis(500));

/// A stream, and the graphs that were captured for it.
struct Worker {
    track: Track<Stream>,
    step: Graph,
    hanging_step: Graph,
}

impl Worker {
    fn new(track: Track<Stream>, kernels: &Kernels) -> Result<Self> {
        let step = capture(&track, kernels, MODEL)?;
        let hanging_step = capture(&track, kernels, HANGING_MODEL)?;
        Ok(Self { track, step, hanging_step })
    }

    /// A replay makes no call to the profiler: its scopes are in the graph.
    fn launch(&self, hangs: bool) -> std::result::Result<Marker, Error> {
        let (stream, graph) =
            (self.track.timeline(), if hangs { &self.hanging_step } else { &self.step });
        support::inside(stream.context(), || graph.launch(stream))?;
        stream.mark()
    }
}

fn capture(track: &Track<Stream>, kernels: &Kernels, layers: Layers) -> Result<Graph> {
    let stream = track.timeline();
    Ok(Graph::capture(stream, || {
        let _step = track.scope("step")?;
        for (name, length) in layers {
            let _layer = track.scope(name)?;
            kernels.spin(stream, length)?;
        }
        Ok(())
    })?)
}

async fn run_client(client: usize, worker: Arc<Mutex<Worker>>) -> Result<()> {
    for request in 0..REQUESTS_EACH {
        let hangs = client == 0 && request == REQUESTS_EACH / 2;
        let done = worker.lock().map_err(|error| error.to_string())?.launch(hangs)?;
        tokio::time::timeout(TIMEOUT, done).await??;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let prometheus = PrometheusBuilder::new().set_quantiles(&[0.5, 0.99])?.install_recorder()?;
    let profiler = Profiler::new();
    let export = profiler.export_metrics()?;
    let _watchdog = profiler.on_stall(STALL_LIMIT, |stall| stall.print())?;

    let context = Context::primary(0)?;
    support::make_current(&context)?;
    let (kernels, mut workers) = (Kernels::load(&context)?, Vec::new());
    for index in 0..STREAMS {
        let track = profiler.track(&format!("worker {index}"), Stream::non_blocking(&context)?)?;
        workers.push(Arc::new(Mutex::new(Worker::new(track, &kernels)?)));
    }

    let began = Instant::now();
    let clients =
        (0..IN_FLIGHT).map(|client| run_client(client, workers[client % STREAMS].clone()));
    JoinSet::from_iter(clients).join_all().await.into_iter().collect::<Result<()>>()?;
    println!("{} requests in {:.2?}", IN_FLIGHT * REQUESTS_EACH, began.elapsed());

    // This delivers the last spans. A real server would leave it on, and serve the page.
    drop(export);
    let page = prometheus.render();
    let mut lines: Vec<_> = page.lines().filter(|line| line.contains("quantile=")).collect();
    lines.sort_unstable();
    lines.iter().for_each(|line| println!("{line}"));
    Ok(())
}
