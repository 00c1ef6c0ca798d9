//! The profiler's rows, and the device clock that each one reads.

use super::clock::DeviceClock;
use crate::backend::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::lock::unpoisoned;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

const MOST_ROWS: usize = 4096;

#[derive(Debug)]
pub(super) struct Row {
    pub index: usize,
    pub name: Arc<str>,
    pub clock: Arc<DeviceClock>,
}

#[derive(Default)]
pub(super) struct Tracks {
    /// By name, stream and clock.
    rows: HashMap<(Arc<str>, usize, usize), Arc<Row>>,
    clocks: Vec<Arc<DeviceClock>>,
}

impl Tracks {
    pub fn row(tracks: &Mutex<Self>, name: &str, target: Target<'_>) -> Result<Arc<Row>> {
        let mut tracks = unpoisoned(tracks.lock());
        let clock = tracks.clock(target)?;
        let key = (Arc::from(name), target.queue().address(), clock);
        if let Some(row) = tracks.rows.get(&key) {
            return Ok(row.clone());
        }
        let index = tracks.rows.len();
        if index == MOST_ROWS {
            let advice =
                format!("a profiler has at most {MOST_ROWS} tracks; reuse streams and their names");
            return Err(Error::new(ErrorKind::LimitReached, "Profiler::track", advice));
        }
        let clock = tracks.clocks[clock].clone();
        let row = Arc::new(Row { index, name: key.0.clone(), clock });
        tracks.rows.insert(key, row.clone());
        Ok(row)
    }

    fn clock(&mut self, target: Target<'_>) -> Result<usize> {
        let device = target.queue().device()?;
        for (index, clock) in self.clocks.iter().enumerate() {
            if clock.stream.as_target().queue().device()? == device {
                return Ok(index);
            }
        }
        self.clocks.push(Arc::new(DeviceClock::new(target.new_queue_beside()?)?));
        Ok(self.clocks.len() - 1)
    }
}
