//! Awaits and times candle's work under tokio, on its default device and on one with its own stream.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use cuda_event::prelude::*;
use std::time::Instant;

const WIDTH: usize = 4096;

fn forward(input: &Tensor, weights: &Tensor) -> candle_core::Result<Tensor> {
    (0..16).try_fold(input.clone(), |hidden, _| hidden.matmul(weights)?.relu())
}

async fn serve(name: &str, device: Device) -> Result<()> {
    let stream = device.as_cuda_device()?.cuda_stream();
    let weights = Tensor::eye(WIDTH, DType::F32, &device)?;
    let input = Tensor::ones((256, WIDTH), DType::F32, &device)?;
    // The first call loads kernels.
    forward(&input, &weights)?;
    device.synchronize()?;

    // Await the work, so that reading the result does not block the executor's thread. `protect`
    // launches and marks on one thread, which the default device's per-thread stream needs.
    let began = Instant::now();
    let launch = |_: &mut ()| anyhow::Ok(forward(&input, &weights)?);
    let (output, work) = stream.protect_keyed(input.dim(0)?, (), launch)?;
    let queued = began.elapsed();
    work.await?;
    let awaited = began.elapsed();
    ensure!(output.max_all()?.to_scalar::<f32>()? == 1.0, "the identity changed its input");

    // Time it on the device.
    let (output, timing) = stream.time(|| forward(&input, &weights))?;
    output?;
    let took = timing.await?;
    println!("{name}: queued in {queued:.1?}, done after {awaited:.1?}; {took:.1?} on the device");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    cuda_event::tokio::attach()?;
    tokio::spawn(serve("default device", Device::new_cuda(0)?)).await??;
    tokio::spawn(serve("own stream", Device::new_cuda_with_stream(0)?)).await?
}
