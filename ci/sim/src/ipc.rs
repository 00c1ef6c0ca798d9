//! Shared events: two counters in a nameless file, which other processes open through /proc.

use crate::entry::Out;
use crate::event::{DISABLE_TIMING, Event};
use crate::*;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

const MAGIC: u32 = 0x5349_4d31;
const RECORDED: u64 = 0;
const COMPLETED: u64 = 8;

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct IpcHandle {
    magic: u32,
    process: u32,
    descriptor: i32,
    padding: [u8; 52],
}

pub struct SharedCounters {
    file: File,
    imported: bool,
}

impl SharedCounters {
    pub fn new() -> Arc<Self> {
        let file = tempfile::tempfile().unwrap();
        file.set_len(16).unwrap();
        Arc::new(Self { file, imported: false })
    }

    fn read(&self, offset: u64) -> u64 {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, offset).unwrap();
        u64::from_ne_bytes(bytes)
    }

    pub fn recorded(&self) -> u64 {
        self.read(RECORDED)
    }

    pub fn record(&self) -> u64 {
        let record = self.recorded() + 1;
        self.file.write_all_at(&record.to_ne_bytes(), RECORDED).unwrap();
        record
    }

    pub fn complete(&self, record: u64) {
        self.file.write_all_at(&record.to_ne_bytes(), COMPLETED).unwrap();
    }

    pub fn has_completed(&self, record: u64) -> bool {
        self.read(COMPLETED) >= record
    }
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
