//! Sharing events with other processes.

use crate::entry::Out;
use crate::event::DISABLE_TIMING;
use crate::shared_counters::SharedCounters;
use crate::state::Event;
use crate::*;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;

const MAGIC: u32 = 0x5349_4d31;

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct IpcHandle {
    magic: u32,
    process: u32,
    descriptor: i32,
    padding: [u8; 52],
}

entry_points! {
    fn cuIpcGetEventHandle(sim, handle: Out<IpcHandle>, event: Handle) {
        let shared = sim.event(event)?.shared.filter(|shared| !shared.imported).ok_or(INVALID_HANDLE)?;
        let (process, descriptor) = (std::process::id(), shared.file.as_raw_fd());
        handle.write(IpcHandle { magic: MAGIC, process, descriptor, padding: [0; 52] });
    }
    fn cuIpcOpenEventHandle(sim, event: Out<Handle>, handle: IpcHandle) {
        let (context, IpcHandle { magic, process, descriptor, .. }) = (sim.current()?, handle);
        if magic != MAGIC {
            return Err(MAP_FAILED);
        }
        if process == std::process::id() {
            return Err(INVALID_CONTEXT);
        }
        let file = File::options().read(true).write(true).open(format!("/proc/{process}/fd/{descriptor}"));
        let shared = Some(Arc::new(SharedCounters { file: file.or(Err(MAP_FAILED))?, imported: true }));
        let handle = *event.write(sim.handle());
        sim.events.insert(handle, Event { context, flags: DISABLE_TIMING, shared, ..Event::default() });
    }
}
