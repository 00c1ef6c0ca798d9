//! What a shared event is: two counters in a nameless file, which other processes open through /proc.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

const RECORDED: u64 = 0;
const COMPLETED: u64 = 8;

pub struct SharedCounters {
    pub file: File,
    pub imported: bool,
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
