//! The watchdog's loop.

use super::abort::abort;
use super::search::Search;
use crate::settings::Settings;
use crate::waits::totals;
use crate::{output, sync};
use cuda_event::internal::Watch;
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

/// The longest that an exit waits for our last words.
const MAX_FINISH: Duration = Duration::from_millis(1200);

/// Takes a sender, which the watchdog drops when it has finished.
static FINISH: OnceLock<SyncSender<SyncSender<()>>> = OnceLock::new();

/// Returns whether the thread could be started.
pub fn start(settings: Settings) -> bool {
    let (finish, requests) = sync_channel(1);
    // The environment is read here, since the program may be changing it later.
    let search = Search::new(Watch::new(settings.stall));
    let is_started = sync::spawn("cuda-event-stall", move || run(search, settings, &requests));
    is_started.is_some() && FINISH.set(finish).is_ok()
}

/// Lets the watchdog say that a stall has ended, and print the totals.
pub fn finish() {
    let (sender, finished) = sync_channel(0);
    if FINISH.get().is_some_and(|finish| finish.try_send(sender).is_ok()) {
        let _ = finished.recv_timeout(MAX_FINISH);
    }
}

fn run(mut search: Search, settings: Settings, requests: &Receiver<SyncSender<()>>) {
    loop {
        let request = requests.recv_timeout(search.watch.period()).ok();
        let findings = search.look();
        findings.reports.iter().for_each(output::print);
        if request.is_some() {
            if settings.verbose {
                output::print(search.watch.report(totals::summary()));
            }
            return output::flush();
        }
        if findings.is_certain && settings.abort {
            abort(&search.watch);
        }
    }
}
