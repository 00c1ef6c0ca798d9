//! Measures the rate of the device's clock, to notice throttling.
//!
//! A small kernel counts cycles against the device's timer, which needs neither NVML nor privileges.

use crate::cuda::BorrowedStream;
use crate::cuda::driver::device_attribute;
use crate::cuda::kernels::{KernelStart, Module};
use crate::error::Result;
use crate::sys::CUdevice_attribute;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct ClockProbe<'a> {
    stream: BorrowedStream<'a>,
    module: Arc<ProbeModule>,
    pub peak_mhz: u32,
}

/// A context's probes share one result word, since they all measure the same clock.
struct ProbeModule(Module<1>);

impl<'a> ClockProbe<'a> {
    /// The first one in a context loads the kernel, which can wait for the device.
    pub fn new(stream: BorrowedStream<'a>) -> Result<Self> {
        let context = stream.context()?;
        let _entered = context.enter()?;
        let peak_khz = device_attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?;
        let module = context.state().extras.get_or_try_init(|| {
            let ptx = include_str!("kernels.ptx");
            Module::load(&context, ptx, [c"measure_clock"], size_of::<u64>()).map(ProbeModule)
        })?;
        Ok(Self { stream, module, peak_mhz: peak_khz / 1000 })
    }

    pub fn queue(&self) -> Result<()> {
        let Module { kernels: [measure_clock], pages } = &self.module.0;
        // SAFETY: the module is the stream's context's, and so is the mapped word.
        unsafe {
            measure_clock.launch(
                self.stream,
                KernelStart::AfterEarlierWork,
                &mut [pages.on_device()],
                None,
            )
        }
    }

    /// Returns what the last probe to finish has measured.
    pub fn latest_mhz(&self) -> u32 {
        self.module.0.pages.words::<AtomicU64>()[0].load(Ordering::Acquire) as u32
    }
}
