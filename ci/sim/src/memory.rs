//! Memory. Device addresses are the host's. Copies and memsets take time, but change nothing.

use crate::capture::{Node, Operand};
use crate::device::{COPY_TIME, Work};
use crate::entry::{Out, SLEEP};
use crate::*;

const ALREADY_REGISTERED: Code = 712;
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
        if let Ok(context) = self.current() {
            self.freeing.insert(context);
            self.synchronize(context).map_err(|_| SLEEP)?;
            self.freeing.remove(&context);
        }
        self.on_device.remove(&address);
        self.memory.remove(&address).map(drop).ok_or_else(|| self.stale_handle())
    }

    fn memory_type(&self, address: usize) -> Option<u32> {
        let mut blocks = self.memory.iter();
        let (start, _) = blocks
            .find(|(start, words)| (**start..**start + 8 * words.len()).contains(&address))?;
        Some(if self.on_device.contains(start) { DEVICE } else { HOST })
    }

    fn transfer(&mut self, stream: Handle, node: Node) -> Result {
        let resolved = self.stream(stream)?;
        match self.streams[&resolved].capture {
            Some(_) => self.add_node(resolved, node),
            None => self.submit(stream, Work::taking(COPY_TIME)),
        }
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
    /// Only the memory's type is simulated.
    fn cuPointerGetAttributes(sim, _count: u32, _attributes: usize, values: &mut Out<u32>, address: usize) {
        values.write(sim.memory_type(address).unwrap_or(0))
    }
    fn cuMemcpyDtoH_v2(sim, _to: usize, _from: usize, _bytes: usize) { sim.synchronize_stream(0)? }
    fn cuMemsetD8Async(sim, address: usize, _value: u8, _bytes: usize, stream: Handle) {
        sim.transfer(stream, Node::Memset(address))?
    }
    fn cuMemcpyHtoDAsync_v2(sim, to: usize, _from: usize, _bytes: usize, stream: Handle) {
        sim.transfer(stream, Node::Copy { from: Operand::Host, to: Operand::Device(to) })?
    }
    fn cuMemcpyDtoHAsync_v2(sim, to: usize, from: usize, _bytes: usize, stream: Handle) {
        let resolved = sim.stream(stream)?;
        if sim.memory_type(to).is_none() && sim.streams[&resolved].capture.is_none() {
            return sim.synchronize_stream(stream);
        }
        sim.transfer(stream, Node::Copy { from: Operand::Device(from), to: Operand::Host })?
    }
    fn cuMemcpyDtoDAsync_v2(sim, to: usize, from: usize, _bytes: usize, stream: Handle) {
        sim.transfer(stream, Node::Copy { from: Operand::Device(from), to: Operand::Device(to) })?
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
