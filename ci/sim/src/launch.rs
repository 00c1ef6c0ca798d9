//! Kernels, which are known by name.

use crate::clock_kernels::ClockKernel;
use crate::entry::Out;
use crate::state::{Module, Sim};
use crate::stream::per_thread;
use crate::work::{COPY_TIME, FAULT_WINDOW, LAUNCH_TIME, PEAK_MHZ, Work};
use crate::*;
use std::ffi::{CStr, c_char, c_void};

/// A function's handle is its module's plus its place here.
const KERNELS: [&CStr; 13] = [
    c"spin",
    c"fault",
    c"log_entry",
    c"read_clock",
    c"measure_clock",
    c"overwrite",
    c"watch_turns",
    c"stir",
    c"occupy",
    c"cuda_event_delay",
    c"ncclDevKernel_AllReduce",
    c"ncclDevKernel_SendRecv",
    c"count_cycles",
];

/// The start of `CUlaunchConfig`.
#[repr(C)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
}

/// # Safety
///
/// The kernel must have a parameter of that type there.
unsafe fn parameter<T: Copy>(parameters: *const *const c_void, index: usize) -> T {
    // SAFETY: the caller vouches for it.
    unsafe { *(*parameters.add(index)).cast() }
}

impl Sim {
    fn launch(
        &mut self,
        function: Handle,
        threads: usize,
        stream: Handle,
        given: *const *const c_void,
    ) -> Result {
        if threads == 0 {
            return Err(INVALID_VALUE);
        }
        self.wait_for_room(stream)?;
        let work = self.kernel_work(function, threads, given)?;
        self.wait_for_multiprocessors(stream)?;
        self.submit(stream, work)
    }

    /// No kernel starts while `occupy` is on the device.
    fn wait_for_multiprocessors(&mut self, stream: Handle) -> Result {
        let mut running = self.streams.values().filter_map(|stream| stream.queue.front());
        let Some(occupy) = running.find(|it| matches!(it.work, Work::Occupy { .. })) else {
            return Ok(());
        };
        let (end, stream) = (occupy.end.clone(), self.stream(stream)?);
        if self.streams[&stream].capture.is_none() {
            self.enqueue(stream, Work::Mark, vec![end]);
        }
        Ok(())
    }

    pub fn kernel_work(
        &mut self,
        function: Handle,
        threads: usize,
        given: *const *const c_void,
    ) -> Result<Work> {
        let place = function % HANDLE_STEP;
        let variables =
            self.modules.get(&(function - place)).cloned().ok_or_else(|| self.stale_handle())?;
        let is_flush = KERNELS[place] == c"overwrite";
        let follows_flush = std::mem::replace(&mut self.last_launch_was_flush, is_flush);
        // SAFETY: these are each kernel's parameters.
        Ok(unsafe {
            match KERNELS[place].to_bytes() {
                b"spin" => Work::Run {
                    time: parameter::<u64>(given, 0) + LAUNCH_TIME,
                    address: parameter(given, 1),
                    value: parameter(given, 2),
                },
                b"stir" => Work::Stir {
                    address: parameter(given, 0),
                    words: threads,
                    rounds: parameter(given, 1),
                },
                b"occupy" => Work::Occupy {
                    address: parameter(given, 0),
                    ticket: parameter(given, 1),
                    limit: parameter::<u32>(given, 2).into(),
                },
                b"cuda_event_delay" => Work::Delay {
                    time: parameter(given, 0),
                    replays: parameter(given, 1),
                    runs: Default::default(),
                },
                b"ncclDevKernel_AllReduce" | b"ncclDevKernel_SendRecv" => Work::Meet {
                    own: parameter(given, 0),
                    peers: parameter(given, 1),
                    count: parameter(given, 2),
                    round: parameter(given, 3),
                },
                b"log_entry" => Work::Clock(ClockKernel::LogEntry {
                    variables,
                    ring: parameter(given, 0),
                    runs_word: parameter(given, 1),
                    tag: parameter(given, 2),
                    grid: 0,
                    tick: self.setting("clock tick").unwrap_or(1),
                }),
                b"count_cycles" => Work::taking(2 * LAUNCH_TIME),
                b"read_clock" => Work::Clock(ClockKernel::ReadClock { word: parameter(given, 0) }),
                b"measure_clock" => Work::Clock(ClockKernel::MeasureClock {
                    word: parameter(given, 0),
                    mhz: self.setting("clock MHz").unwrap_or(PEAK_MHZ),
                }),
                b"overwrite" if parameter::<usize>(given, 0) == 0 => Work::taking(LAUNCH_TIME),
                // "quicker flush" is the nanoseconds that a flush saves after another kernel.
                b"overwrite" => Work::Flush {
                    time: COPY_TIME
                        - self.setting("quicker flush").filter(|_| !follows_flush).unwrap_or(0),
                    totals: parameter(given, 1),
                    words: parameter(given, 2),
                },
                // "turn" is the nanoseconds that we and another process each get in turn.
                b"watch_turns" => Work::Clock(ClockKernel::WatchTurns {
                    words: parameter(given, 0),
                    length: parameter::<u32>(given, 1).into(),
                    turn: self.setting("turn"),
                }),
                _ => Work::Trap { window: self.setting("fault window").unwrap_or(FAULT_WINDOW) },
            }
        })
    }
}

entry_points! {
    fn cuModuleLoadData(sim, module: Out<Handle>, _image: usize) {
        sim.current()?;
        let handle = *module.write(sim.handle());
        sim.modules.insert(handle, Module::default());
    }
    fn cuModuleUnload(sim, module: Handle) {
        sim.current()?;
        sim.modules.remove(&module).ok_or_else(|| sim.stale_handle())?;
    }
    fn cuModuleGetFunction(_sim, function: Out<Handle>, module: Handle, name: *const c_char) {
        // SAFETY: the driver's contract makes it a C string.
        let name = unsafe { CStr::from_ptr(name) };
        function.write(module + KERNELS.iter().position(|known| *known == name).ok_or(NOT_FOUND)?)
    }
    fn cuLaunchKernel(
        sim, function: Handle, blocks: u32, _gy: u32, _gz: u32, width: u32, _by: u32, _bz: u32,
        _shared: u32, stream: Handle, parameters: *const *const c_void
    ) {
        sim.launch(function, blocks as usize * width as usize, stream, parameters)?
    }
    /// Kernels never start early.
    fn cuLaunchKernelEx(sim, config: &Config, function: Handle, parameters: *const *const c_void) {
        sim.launch(function, config.grid[0] as usize * config.block[0] as usize, config.stream, parameters)?
    }
    fn cuLaunchKernel_ptsz(
        sim, function: Handle, blocks: u32, _gy: u32, _gz: u32, width: u32, _by: u32, _bz: u32,
        _shared: u32, stream: Handle, parameters: *const *const c_void
    ) {
        sim.launch(function, blocks as usize * width as usize, per_thread(stream), parameters)?
    }
    #[cfg(not(feature = "old-driver"))]
    fn cuFuncGetName(_sim, name: Out<*const c_char>, function: Handle) {
        name.write(KERNELS[function % HANDLE_STEP].as_ptr())
    }
}
