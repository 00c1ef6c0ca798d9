//! The kernels that tests use.

use crate::device::{LAUNCH_TIME, Work};
use crate::entry::{Out, SLEEP};
use crate::*;
use std::ffi::{CStr, c_char};

const SPIN_KERNEL: Handle = 0x10;
const TRAP_KERNEL: Handle = 0x20;
/// A launch blocks while its stream has this many waiting.
const QUEUE_DEPTH: usize = 1020;

#[repr(C)]
struct SpinArguments<'a>(&'a u64, &'a usize, &'a u32);

entry_points! {
    fn cuModuleLoadData(sim, module: Out<Handle>, _image: usize) { module.write(sim.current()?) }
    fn cuModuleUnload(sim, _module: Handle) { sim.current()? }
    fn cuModuleGetFunction(_sim, function: Out<Handle>, _module: Handle, name: *const c_char) {
        // SAFETY: the driver's contract makes it a C string.
        function.write(match unsafe { CStr::from_ptr(name) }.to_bytes() {
            b"spin" => SPIN_KERNEL,
            b"fault" => TRAP_KERNEL,
            _ => return Err(NOT_FOUND),
        })
    }
    fn cuLaunchKernel(
        sim, function: Handle, _gx: u32, _gy: u32, _gz: u32, _bx: u32, _by: u32, _bz: u32,
        _shared: u32, stream: Handle, arguments: *const SpinArguments
    ) {
        let resolved = sim.stream(stream)?;
        if sim.streams[&resolved].queue.len() >= QUEUE_DEPTH {
            return Err(SLEEP);
        }
        if function == TRAP_KERNEL {
            return sim.submit(stream, Work::Trap);
        }
        // SAFETY: these are the spin kernel's arguments.
        let &SpinArguments(&time, &address, &value) = unsafe { &*arguments };
        sim.submit(stream, Work::Run { time: time + LAUNCH_TIME, address, value })?;
    }
    fn cuMemsetD8Async(sim, _address: usize, _value: u8, _bytes: usize, stream: Handle) {
        sim.submit(stream, Work::taking(20 * LAUNCH_TIME))?
    }
}
