//! Follows every device of a profiler.

use super::device::DeviceProgress;
use super::findings::Findings;
use crate::error::Result;
use crate::profiler::inbox::{Boundary, BoundaryInbox, BoundaryKind};
use crate::profiler::model::{Device, Running};
use crate::timeline::{DeviceId, Stamp};
use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Instant;

pub struct Progress {
    pub devices: Vec<DeviceProgress>,
    pub findings: Findings,
    /// What is unfinished here was unfinished at this moment, or has been queued since.
    pub asked: Instant,
    /// An empty list, which is kept for its capacity.
    spare_boundaries: Vec<Boundary>,
}

impl Progress {
    pub fn new(epoch: Instant) -> Self {
        let findings = Findings::new(epoch);
        Self { devices: Vec::new(), findings, asked: epoch, spare_boundaries: Vec::new() }
    }

    pub fn find_device(&self, id: DeviceId) -> Option<Arc<Device>> {
        self.devices.iter().map(|progress| &progress.device).find(|device| device.id == id).cloned()
    }

    /// Returns the device that is followed under that id, which another thread may have added first.
    pub fn add_device(&mut self, device: &Arc<Device>) -> Arc<Device> {
        self.find_device(device.id).unwrap_or_else(|| {
            self.devices.push(DeviceProgress::new(device.clone()));
            device.clone()
        })
    }

    /// Empties the inbox, and asks how far each device has got. No driver call here can block.
    pub fn advance(&mut self, inbox: &BoundaryInbox, enabled: bool, now: impl FnOnce() -> Instant) {
        // The time is taken first, or a scope that ends in between would seem to have run on.
        self.asked = now();
        inbox.drain(&mut self.spare_boundaries, |boundary| {
            let id = boundary.label.track.as_ref().and_then(|track| track.key.device);
            let device = self.devices.iter_mut().find(|it| Some(it.device.id) == id);
            let device = device.expect("a track's device is added before its first scope");
            device.add(boundary, &mut self.findings);
        });
        self.devices.iter_mut().for_each(|device| device.advance(enabled, &mut self.findings));
        inbox.count_finished(self.findings.take_ended_scopes());
    }

    /// Returns how many devices have faulted.
    pub fn faults(&self) -> usize {
        self.devices.iter().filter(|device| device.fault.is_some()).count()
    }

    /// Fails with the first error since the user was last given one. A fault counts until its
    /// device is reset, whoever has been told of it, since the abandoned scopes never finished.
    pub fn take_failure(&mut self) -> Result<()> {
        let mut faulted = self.devices.iter().filter(|it| it.fault.is_some());
        let fault =
            faulted.find(|it| !it.device.clock.was_reset()).and_then(|it| it.fault.as_ref());
        self.findings.error.take().or_else(|| Some(fault?.error.clone())).map_or(Ok(()), Err)
    }

    /// Returns the scopes that have started and not ended, by track and then oldest first.
    pub fn running(&self, now: Instant) -> Vec<Running> {
        let mut running: Vec<_> = self.devices.iter().flat_map(|it| it.running(now)).collect();
        running.sort_by_key(|scope| (scope.label.track_index(), Reverse(scope.age), scope.id));
        running
    }

    /// Returns the ends that the host has recorded, and the device has not reached.
    pub fn unfinished_ends(&self) -> impl Iterator<Item = &Stamp> {
        let boundaries = self.devices.iter().flat_map(DeviceProgress::queued);
        boundaries
            .filter(|boundary| matches!(boundary.kind, BoundaryKind::End(_)))
            .map(|boundary| &boundary.stamp)
    }
}

#[test]
fn a_round_is_dated_before_it_takes_the_marks() {
    let inbox = BoundaryInbox::default();
    let mut progress = Progress::new(Instant::now());
    let (sender, dated) = std::sync::mpsc::channel();
    std::thread::scope(|threads| {
        let blocks_the_taking = inbox.lock_for_test();
        let now = || sender.send(()).map(|()| Instant::now()).unwrap();
        let inbox = &inbox;
        threads.spawn(move || progress.advance(inbox, true, now));
        let outcome = dated.recv_timeout(std::time::Duration::from_secs(60));
        drop(blocks_the_taking);
        assert_eq!(outcome, Ok(()));
    });
}
