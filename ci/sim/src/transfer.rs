//! Copies and fills, which move data in stream order.

use crate::graph::{Node, Operand, Transfer};
use crate::memory::HOST;
use crate::state::Sim;
use crate::stream::per_thread;
use crate::work::{Move, Work};
use crate::*;

const LEGACY: Handle = 1;

impl Transfer {
    fn copy(to: Operand, from: Operand, bytes: usize) -> Self {
        let on_device = [to, from].into_iter().filter(|side| matches!(side, Operand::Device(_)));
        Self {
            from: Some(from),
            to,
            moves: vec![Move::Copy { to: to.address(), from: from.address(), bytes }],
            on_device: on_device.map(|side| (side.address(), bytes)).collect(),
        }
    }

    fn upload(to: usize, from: usize, bytes: usize) -> Self {
        Self::copy(Operand::Device(to), Operand::Host(from), bytes)
    }

    fn download(to: usize, from: usize, bytes: usize) -> Self {
        Self::copy(Operand::Host(to), Operand::Device(from), bytes)
    }

    fn within_device(to: usize, from: usize, bytes: usize) -> Self {
        Self::copy(Operand::Device(to), Operand::Device(from), bytes)
    }

    fn fill(to: usize, pattern: &[u8], count: usize) -> Self {
        Self {
            from: None,
            to: Operand::Device(to),
            moves: vec![Move::Fill { to, pattern: pattern.into(), count }],
            on_device: vec![(to, pattern.len() * count)],
        }
    }

    fn joined(parts: impl Iterator<Item = Self>) -> Result<Self> {
        let whole = parts.reduce(|mut whole, part| {
            whole.moves.extend(part.moves);
            whole.on_device.extend(part.on_device);
            whole
        });
        whole.ok_or(INVALID_VALUE)
    }
}

/// One side of `CUDA_MEMCPY2D`.
#[repr(C)]
struct Plane {
    x: usize,
    y: usize,
    memory_type: u32,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

impl Plane {
    fn row(&self, row: usize) -> Operand {
        let offset = (self.y + row) * self.pitch + self.x;
        match self.memory_type {
            HOST => Operand::Host(self.host + offset),
            _ => Operand::Device(self.device + offset),
        }
    }
}

#[repr(C)]
struct Copy2d {
    from: Plane,
    to: Plane,
    width: usize,
    height: usize,
}

impl Copy2d {
    fn transfer(&self) -> Result<Transfer> {
        let row = |row| Transfer::copy(self.to.row(row), self.from.row(row), self.width);
        Transfer::joined((0..self.height).map(row))
    }
}

impl Sim {
    fn has_memory_for(&self, transfer: &Transfer) -> bool {
        transfer.on_device.iter().all(|&(start, bytes)| self.is_allocated(start, bytes))
    }

    fn is_pageable(&self, side: Operand) -> bool {
        matches!(side, Operand::Host(address) if self.memory_type(address).is_none())
    }

    /// Nothing is behind a graph's own allocations, so a transfer that uses one only takes time.
    pub fn replay(&self, transfer: Transfer) -> Work {
        Work::Transfer(if self.has_memory_for(&transfer) { transfer.moves } else { Vec::new() })
    }

    /// A call that blocks queues its work at once, and then waits for it.
    fn transfer(&mut self, stream: Handle, mut transfer: Transfer, is_synchronous: bool) -> Result {
        self.block(|sim| {
            let stream = sim.stream(stream)?;
            let context = sim.streams[&stream].context;
            if sim.streams[&stream].capture.is_some() {
                return sim.add_node(stream, Node::Transfer(transfer)).map(|()| (context, vec![]));
            }
            if !sim.has_memory_for(&transfer) {
                return Err(INVALID_VALUE);
            }
            sim.wait_for_room(stream)?;
            if transfer.from.is_some_and(|from| sim.is_pageable(from)) {
                transfer.moves.iter_mut().for_each(stage);
            }
            sim.submit(stream, Work::Transfer(transfer.moves))?;
            let end = sim.streams[&stream].last.clone().unwrap();
            if is_synchronous {
                sim.synchronous_copy = Some((context, end.clone()));
            }
            let blocks = is_synchronous || sim.is_pageable(transfer.to);
            Ok((context, if blocks { vec![end] } else { vec![] }))
        })
    }

    fn queue(&mut self, stream: Handle, transfer: Transfer) -> Result {
        self.transfer(stream, transfer, false)
    }

    fn queue_and_wait(&mut self, stream: Handle, transfer: Transfer) -> Result {
        self.transfer(stream, transfer, true)
    }
}

fn stage(step: &mut Move) {
    if let Move::Copy { to, from, bytes } = *step {
        // SAFETY: the driver's contract makes the source readable during the call.
        let data = unsafe { std::slice::from_raw_parts(from as *const u8, bytes) };
        *step = Move::Staged { to, data: data.into() };
    }
}

// Fills and copies within the device never block the host, even without `Async` in their names.
entry_points! {
    fn cuMemcpyHtoD_v2(sim, to: usize, from: usize, bytes: usize) {
        sim.queue_and_wait(LEGACY, Transfer::upload(to, from, bytes))?
    }
    fn cuMemcpyDtoH_v2(sim, to: usize, from: usize, bytes: usize) {
        sim.queue_and_wait(LEGACY, Transfer::download(to, from, bytes))?
    }
    fn cuMemcpyDtoH_v2_ptds(sim, to: usize, from: usize, bytes: usize) {
        sim.queue_and_wait(per_thread(0), Transfer::download(to, from, bytes))?
    }
    fn cuMemcpyDtoD_v2(sim, to: usize, from: usize, bytes: usize) {
        sim.queue(LEGACY, Transfer::within_device(to, from, bytes))?
    }
    fn cuMemcpy2D_v2(sim, copy: &Copy2d) {
        let involves_host = [copy.from.memory_type, copy.to.memory_type].contains(&HOST);
        sim.transfer(LEGACY, copy.transfer()?, involves_host)?
    }
    fn cuMemsetD32_v2(sim, to: usize, value: u32, count: usize) {
        sim.queue(LEGACY, Transfer::fill(to, &value.to_ne_bytes(), count))?
    }

    fn cuMemcpyHtoDAsync_v2(sim, to: usize, from: usize, bytes: usize, stream: Handle) {
        sim.queue(stream, Transfer::upload(to, from, bytes))?
    }
    fn cuMemcpyDtoHAsync_v2(sim, to: usize, from: usize, bytes: usize, stream: Handle) {
        sim.queue(stream, Transfer::download(to, from, bytes))?
    }
    fn cuMemcpyDtoDAsync_v2(sim, to: usize, from: usize, bytes: usize, stream: Handle) {
        sim.queue(stream, Transfer::within_device(to, from, bytes))?
    }
    fn cuMemcpyPeerAsync(
        sim, to: usize, _to_context: Handle, from: usize, _from_context: Handle, bytes: usize,
        stream: Handle
    ) {
        sim.queue(stream, Transfer::within_device(to, from, bytes))?
    }
    fn cuMemcpy2DAsync_v2(sim, copy: &Copy2d, stream: Handle) { sim.queue(stream, copy.transfer()?)? }
    /// Only memory that the driver allocated is simulated.
    #[cfg(not(feature = "old-driver"))]
    fn cuMemcpyBatchAsync_v2(
        sim, to: *const usize, from: *const usize, bytes: *const usize, count: usize,
        _attributes: usize, _firsts: usize, _attribute_count: usize, stream: Handle
    ) {
        if stream <= LEGACY {
            return Err(INVALID_VALUE);
        }
        // SAFETY: the driver's contract gives each list `count` items.
        let part = |at| unsafe { Transfer::within_device(*to.add(at), *from.add(at), *bytes.add(at)) };
        sim.queue(stream, Transfer::joined((0..count).map(part))?)?
    }
    fn cuMemsetD8Async(sim, to: usize, value: u8, count: usize, stream: Handle) {
        sim.queue(stream, Transfer::fill(to, &[value], count))?
    }
    fn cuMemsetD32Async(sim, to: usize, value: u32, count: usize, stream: Handle) {
        sim.queue(stream, Transfer::fill(to, &value.to_ne_bytes(), count))?
    }
}
