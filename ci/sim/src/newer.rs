//! Entry points that no header has. They stand for the calls of a driver that is newer than we are.

use crate::Handle;
use crate::work::Work;

entry_points! {
    /// Does what the kernel `spin` does.
    fn cuNewerSpin(sim, stream: Handle, time: u64, address: usize, value: u32) {
        sim.wait_for_room(stream)?;
        sim.submit(stream, Work::Run { time, address, value })?
    }
    fn cuNewerRecord(sim, event: Handle, stream: Handle) { sim.record(event, stream, 0, Vec::new())? }
}
