//! Tokens a second in a loop like a language model's decoding, through cudarc and cuBLAS.
//!
//! Each step replays the graph for its batch size, which ends by copying a token to the host.

use crate::gpu::{Gpu, Result};
use crate::libraries::runtime;
use crate::measure::{note, process_cpu, verdict};
use crate::ways::{WaitingStream, Way};
use cudarc::cublas::sys::{cublasOperation_t, cublasSetWorkspace_v2};
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode, cuMemcpyDtoHAsync_v2};
use cudarc::driver::{CudaContext, CudaGraph, CudaSlice, CudaStream, DevicePtr};
use fastrand::Rng;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use support::Pinned;

const WIDTH: usize = 4096;
/// Together they are larger than the L2 cache, as a model's are.
const MATRICES: usize = 8;
const BATCHES: [usize; 8] = [1, 2, 4, 8, 12, 16, 24, 32];
const WORKSPACE_BYTES: usize = 32 << 20;
/// As an `f32` this is a NaN, which no step computes.
const NO_TOKEN: u32 = u32::MAX;
/// The ways take turns of this many steps, so that the card's temperature favours none.
const TURN: usize = 40;

struct Model {
    stream: Arc<CudaStream>,
    blas: CudaBlas,
    _workspace: CudaSlice<u8>,
    weights: Vec<CudaSlice<f32>>,
    input: CudaSlice<f32>,
    activations: [CudaSlice<f32>; 2],
    token: Pinned,
    /// One for each of `BATCHES`.
    graphs: Vec<Mutex<Graph>>,
}

struct Graph(CudaGraph);

// SAFETY: any one thread at a time may use a graph.
unsafe impl Send for Graph {}

impl Model {
    fn new(gpu: &Gpu, layers: usize) -> Result<Self> {
        let context = CudaContext::new(0)?;
        // SAFETY: this view of the context has one stream, which orders all use of its memory.
        unsafe { context.disable_event_tracking() };
        let (stream, mut random) = (context.new_stream()?, Rng::with_seed(1));
        // At this scale a layer neither grows nor shrinks its input.
        let scale = (12.0 / WIDTH as f32).sqrt();
        let values: Vec<f32> = (0..WIDTH * WIDTH).map(|_| (random.f32() - 0.5) * scale).collect();
        let rows = &values[..WIDTH * BATCHES[BATCHES.len() - 1]];
        let (blas, workspace) =
            (CudaBlas::new(stream.clone())?, stream.alloc_zeros(WORKSPACE_BYTES)?);
        let address = workspace.device_ptr(&stream).0;
        // SAFETY: the model keeps the workspace. Without one, cuBLAS adds allocations to a graph.
        unsafe { cublasSetWorkspace_v2(*blas.handle(), address as _, WORKSPACE_BYTES) }.result()?;
        let mut model = Self {
            weights: (0..MATRICES)
                .map(|_| Ok(stream.clone_htod(&values)?))
                .collect::<Result<_>>()?,
            input: stream.clone_htod(rows)?,
            activations: [stream.clone_htod(rows)?, stream.clone_htod(rows)?],
            token: Pinned::zeroed(&gpu.ctx, 1)?,
            graphs: Vec::new(),
            _workspace: workspace,
            blas,
            stream: stream.clone(),
        };
        for batch in BATCHES {
            // cuBLAS loads its kernels on first use, which cannot be captured.
            model.queue_step(batch, 1)?;
            stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
            model.queue_step(batch, layers)?;
            let graph = stream.end_capture(CUgraphInstantiate_flags(0))?.ok_or("no graph")?;
            graph.launch()?;
            model.graphs.push(Graph(graph).into());
        }
        stream.synchronize()?;
        Ok(model)
    }

    fn queue_step(&mut self, batch: usize, layers: usize) -> Result {
        let (plain, width) = (cublasOperation_t::CUBLAS_OP_N, WIDTH as i32);
        let shape = GemmConfig {
            transa: plain,
            transb: plain,
            m: width,
            n: batch as i32,
            k: width,
            alpha: 1.0,
            lda: width,
            ldb: width,
            beta: 0.0,
            ldc: width,
        };
        let [mut from, mut to] = self.activations.each_mut();
        self.stream.memcpy_dtod(&self.input, from)?;
        for weights in self.weights.iter().cycle().take(layers) {
            // SAFETY: the matrices have room for the largest batch.
            unsafe { self.blas.gemm(shape, weights, from, to) }?;
            (from, to) = (to, from);
        }
        let (output, stream) = (from.device_ptr(&self.stream).0, self.stream.cu_stream());
        // SAFETY: both hold a word, and freeing the token waits for the device.
        Ok(unsafe { cuMemcpyDtoHAsync_v2(self.token.pointer.cast(), output, 4, stream) }
            .result()?)
    }

    /// `steps` are indices into `BATCHES`. Returns the time of all but the first, which is cold.
    async fn decode(&self, waiter: &WaitingStream, steps: &[usize]) -> Duration {
        // SAFETY: the word is alive and aligned.
        let (token, mut began) = (unsafe { AtomicU32::from_ptr(self.token.pointer) }, None);
        for &step in steps {
            token.store(NO_TOKEN, Relaxed);
            self.graphs[step].lock().unwrap().0.launch().unwrap();
            waiter.finish(Some(BATCHES[step] as u64)).await;
            assert_ne!(token.load(Relaxed), NO_TOKEN, "a wait ended early");
            began.get_or_insert_with(Instant::now);
        }
        began.unwrap().elapsed()
    }
}

pub fn run(gpu: &'static Gpu) -> Result {
    const WAYS: [Way; 4] = [Way::Spin, Way::BlockingSync, Way::Wait, Way::Await];
    let runtime = runtime(gpu, 4)?;
    for (layers, turns, least_shares) in [(96, 8, [0.995, 0.997]), (24, 16, [0.99, 0.997])] {
        let model = Arc::new(Model::new(gpu, layers)?);
        let waiters = WAYS.map(|way| WaitingStream::on(model.stream.clone(), way).unwrap());
        let (mut random, mut batch) = (Rng::with_seed(2), 3usize);
        let (mut tokens, mut seconds, mut cpu, mut wall) = (0, [0.0; 4], [0.0; 4], [0.0; 4]);
        for turn in 0..turns {
            let wander = |_| {
                batch = batch.saturating_add_signed(random.isize(-1..=1)).min(BATCHES.len() - 1);
                batch
            };
            let steps: Arc<[usize]> = (0..=TURN).map(wander).collect();
            tokens += steps[1..].iter().map(|step| BATCHES[*step]).sum::<usize>();
            for index in (0..WAYS.len()).map(|index| (index + turn) % WAYS.len()) {
                let (model, waiter, steps) = (model.clone(), waiters[index].clone(), steps.clone());
                let (began, before) = (Instant::now(), process_cpu());
                let decoding =
                    WAYS[index].spawn(&runtime, async move { model.decode(&waiter, &steps).await });
                seconds[index] += runtime.block_on(decoding)?.as_secs_f64();
                cpu[index] += (process_cpu() - before).as_secs_f64();
                wall[index] += began.elapsed().as_secs_f64();
            }
        }
        let share = |index: usize| seconds[0] / seconds[index];
        let describe = |index: usize| {
            let (rate, cpu) = (tokens as f64 / seconds[index], 100.0 * cpu[index] / wall[index]);
            format!("{rate:.0} tokens/s ({:.4}), {cpu:.0}% CPU", share(index))
        };
        let mean_step = 1e3 * seconds[0] / (turns * TURN) as f64;
        note(
            format!("{layers} layers, {mean_step:.1} ms a step"),
            format!("driver spin {}; BLOCKING_SYNC {}", describe(0), describe(1)),
        );
        for (index, least) in (2..).zip(least_shares) {
            let target = format!("{}: {least} of the spin's tokens/s", WAYS[index].name());
            verdict(share(index) >= least, target, describe(index), "");
        }
    }
    Ok(())
}
