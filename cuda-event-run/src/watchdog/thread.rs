//! The watchdog's loop.

use super::abort::abort;
use super::dump::Dump;
use super::search::Search;
use crate::notes::lock;
use cuda_event::hang::Report;
use std::sync::Mutex;

/// The lock is never held while printing, so that a full pipe cannot hold up the process's exit.
pub fn run(search: &Mutex<Search>, aborts: bool, mut dump: Option<Dump>) {
    let watch = lock(search).watch.clone();
    loop {
        dump.iter_mut().for_each(Dump::take_pipe);
        std::thread::sleep(watch.period());
        let findings = lock(search).look();
        if let Some(stall) = findings.stalls.first().filter(|_| aborts) {
            abort(&watch, stall, dump);
        }
        findings.ended.iter().chain(&findings.stalls).for_each(Report::print);
    }
}
