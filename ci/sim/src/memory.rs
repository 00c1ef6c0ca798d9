//! Memory. Device addresses are the host's.

use crate::entry::{Out, SLEEP, SPIN};
use crate::state::Sim;
use crate::*;

const ALREADY_REGISTERED: Code = 712;
const MEMORY_TYPE: u32 = 2;
const IS_MANAGED: u32 = 8;
pub const HOST: u32 = 1;
pub const DEVICE: u32 = 2;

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
        self.refuse_under_global_capture()?;
        let context = self.current();
        // cuda.h does not promise that a free waits for the device.
        let waits = self.setting("free at once").is_none();
        if waits && self.block(|sim| Ok(sim.all_work_in(context?))) == Err(SPIN) {
            self.freeing.extend(context);
            return Err(SLEEP);
        }
        self.pause_after("frees until a pause");
        self.freeing.retain(|freeing| Ok(*freeing) != context);
        self.on_device.remove(&address);
        self.memory.remove(&address).map(drop).ok_or_else(|| self.stale_handle())
    }

    /// Returns the start of the block that holds the whole range.
    fn block_of(&self, address: usize, bytes: usize) -> Option<usize> {
        let (start, words) = self.memory.range(..=address).next_back()?;
        (address + bytes <= start + 8 * words.len()).then_some(*start)
    }

    pub fn is_allocated(&self, address: usize, bytes: usize) -> bool {
        self.block_of(address, bytes).is_some()
    }

    pub fn memory_type(&self, address: usize) -> Option<u32> {
        let start = self.block_of(address, 1)?;
        Some(if self.on_device.contains(&start) { DEVICE } else { HOST })
    }
}

entry_points! {
    fn cuMemAlloc_v2(sim, address: Out<usize>, bytes: usize) {
        let block = *address.write(sim.allocate(bytes)?);
        sim.on_device.insert(block);
    }
    fn cuPointerGetAttribute(sim, memory_type: Out<u32>, _attribute: u32, address: usize) {
        memory_type.write(sim.memory_type(address).ok_or(INVALID_VALUE)?)
    }
    /// Only the memory's type is simulated, and that none is managed.
    fn cuPointerGetAttributes(sim, count: u32, attributes: *const u32, values: *const *mut u32, address: usize) {
        for index in 0..count as usize {
            // SAFETY: the driver's contract gives each list `count` items.
            let (attribute, value) = unsafe { (*attributes.add(index), *values.add(index)) };
            let answer = match attribute {
                MEMORY_TYPE => sim.memory_type(address).unwrap_or(0),
                IS_MANAGED => 0,
                _ => return Err(NOT_SUPPORTED),
            };
            // SAFETY: both attributes have this type.
            unsafe { value.write(answer) };
        }
    }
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
