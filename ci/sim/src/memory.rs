//! Memory. Device addresses are the host's.

use crate::entry::Out;
use crate::*;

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
        self.current().map_or(Ok(()), |context| self.synchronize(context))?;
        self.memory.remove(&address).map(drop).ok_or_else(|| self.stale_handle())
    }
}

entry_points! {
    fn cuMemAlloc_v2(sim, address: Out<usize>, bytes: usize) { address.write(sim.allocate(bytes)?) }
    fn cuMemHostAlloc(sim, address: Out<usize>, bytes: usize, _flags: u32) { address.write(sim.allocate(bytes)?) }
    fn cuMemFree_v2(sim, address: usize) { sim.free(address)? }
    fn cuMemFreeHost(sim, address: usize) { sim.free(address)? }
    fn cuMemHostRegister_v2(sim, _address: usize, _bytes: usize, _flags: u32) {
        sim.current()?;
        sim.refuse_under_global_capture()?;
    }
    fn cuMemHostUnregister(sim, _address: usize) { sim.current()? }
    fn cuMemHostGetDevicePointer_v2(_sim, on_device: Out<usize>, address: usize, _flags: u32) { on_device.write(address) }
}
