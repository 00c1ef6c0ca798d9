//! Memory. Device addresses are the host's.

use crate::entry::{Out, SLEEP};
use crate::*;

const ALREADY_REGISTERED: Code = 712;

impl Sim {
    fn allocate(&mut self, bytes: usize) -> Result<usize> {
        self.current()?;
        self.refuse_under_global_capture()?;
        let mut block = vec![0; bytes.div_ceil(8)];
        let address = block.as_mut_ptr() as usize;
        self.memory.insert(address, block);
        Ok(address)
    }

    fn free(&mut self, address: usize) -> Result {
        if let Ok(context) = self.current() {
            self.freeing.insert(context);
            self.synchronize(context).map_err(|_| SLEEP)?;
            self.freeing.remove(&context);
        }
        self.memory.remove(&address).map(drop).ok_or_else(|| self.stale_handle())
    }
}

entry_points! {
    fn cuMemAlloc_v2(sim, address: Out<usize>, bytes: usize) { address.write(sim.allocate(bytes)?) }
    fn cuMemHostAlloc(sim, address: Out<usize>, bytes: usize, _flags: u32) { address.write(sim.allocate(bytes)?) }
    fn cuMemFree_v2(sim, address: usize) { sim.free(address)? }
    fn cuMemFreeHost(sim, address: usize) { sim.free(address)? }
    fn cuMemHostRegister_v2(sim, address: usize, _bytes: usize, _flags: u32) {
        let context = sim.current()?;
        sim.refuse_under_global_capture()?;
        if sim.registered.contains_key(&address) {
            return Err(ALREADY_REGISTERED);
        }
        sim.registered.insert(address, context);
    }
    fn cuMemHostUnregister(sim, address: usize) {
        sim.current()?;
        sim.registered.remove(&address).ok_or_else(|| sim.stale_handle())?;
    }
    fn cuMemHostGetDevicePointer_v2(sim, on_device: Out<usize>, address: usize, _flags: u32) {
        sim.current()?;
        if !sim.registered.contains_key(&address) && !sim.memory.contains_key(&address) {
            return Err(INVALID_VALUE);
        }
        on_device.write(address);
    }
}
