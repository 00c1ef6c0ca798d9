//! What OpenCL calls cost.

use crate::gpu::{Gpu, Result};
use crate::measure::{each, interleaved, near_raw};
use cuda_event::Completion;
use cuda_event::opencl::{Context, Queue};
use opencl3::event::{CL_EVENT_COMMAND_EXECUTION_STATUS, retain_event};
use std::ffi::c_void;
use std::ptr::null_mut;

type Count = unsafe extern "C" fn(*mut c_void) -> i32;
type Info = unsafe extern "C" fn(*mut c_void, u32, usize, *mut i32, *mut usize) -> i32;

const ROUNDS: usize = 101;
const CALLS: u32 = 5000;

pub fn run(_: &Gpu) -> Result {
    let ours = Queue::new(&Context::first_available()?)?.marker(&[])?;
    ours.wait()?;
    let raw = ours.as_raw();
    // SAFETY: the types are OpenCL's, the event is alive, and each retain has its release.
    unsafe {
        let loader = libloading::Library::new("libOpenCL.so.1")?;
        let info: Info = *loader.get(b"clGetEventInfo")?;
        let (retain, release): (Count, Count) =
            (*loader.get(b"clRetainEvent")?, *loader.get(b"clReleaseEvent")?);
        let share = || retain_event(raw).map(|()| opencl3::event::Event::new(raw)).unwrap();
        let theirs = share();
        let [status, raw_status, peer] = interleaved(
            ROUNDS,
            || (),
            [
                &|| each(CALLS, || ours.status().unwrap()),
                &|| {
                    each(CALLS, || {
                        info(raw, CL_EVENT_COMMAND_EXECUTION_STATUS, 4, &mut 0, null_mut())
                    })
                },
                &|| each(CALLS, || theirs.command_execution_status().unwrap()),
            ],
        );
        near_raw("OpenCL status", status, raw_status, format!("opencl3 {peer:.0}"));
        let [clone, raw_clone, peer] = interleaved(
            ROUNDS,
            || (),
            [
                &|| each(CALLS, || ours.clone()),
                &|| each(CALLS, || retain(raw) | release(raw)),
                &|| each(CALLS, share),
            ],
        );
        near_raw("OpenCL clone + drop", clone, raw_clone, format!("opencl3 {peer:.0}"));
    }
    Ok(())
}
