//! Green contexts, as cuda.h describes them.
//!
//! Each has streams of its own, the default one included. Its events, modules and memory are the
//! primary context's.

use crate::context::driver_version;
use crate::entry::Out;
use crate::state::Sim;
use crate::*;

impl Sim {
    pub fn check_green(&self, green: Handle) -> Result {
        if self.green_contexts.contains(&green) { Ok(()) } else { Err(CONTEXT_IS_DESTROYED) }
    }

    /// Returns a stream's regular context, and its green one if it has one.
    fn contexts_of(&mut self, stream: Handle) -> Result<(Handle, Option<Handle>)> {
        let stream = self.stream(stream)?;
        let stream = &self.streams[&stream];
        let (handle, _) = self.contexts.iter().find(|(_, it)| it.id == stream.context).unwrap();
        Ok((*handle, stream.green))
    }
}

entry_points! {
    fn cuStreamGetCtx(sim, stream: Handle, context: Out<Handle>) {
        let (regular, green) = sim.contexts_of(stream)?;
        if sim.made_for_green.contains(&stream) && driver_version() < 13_000 {
            return Err(NOT_SUPPORTED);
        }
        context.write(green.map_or(regular, |green| green + CONVERTED));
    }
}

#[cfg(not(feature = "old-driver"))]
entry_points! {
    fn cuStreamGetCtx_v2(sim, stream: Handle, context: Out<Handle>, green: Out<Handle>) {
        let found = sim.contexts_of(stream)?;
        context.write(found.0);
        green.write(found.1.unwrap_or(0));
    }

    // The device has no multiprocessors to share out, so resources are neither read nor written.
    fn cuDeviceGetDevResource(_sim, _device: i32, _resource: usize, _kind: u32) {}
    fn cuDevSmResourceSplitByCount(
        _sim, _result: usize, _groups: usize, _input: usize, _rest: usize, _flags: u32, _size: u32
    ) {}
    fn cuDevResourceGenerateDesc(sim, description: Out<Handle>, _resources: usize, _count: u32) {
        description.write(sim.handle())
    }

    fn cuGreenCtxCreate(sim, green: Out<Handle>, _description: Handle, _device: i32, _flags: u32) {
        sim.retain_primary();
        let handle = *green.write(sim.handle());
        sim.green_contexts.insert(handle);
    }
    fn cuGreenCtxDestroy(sim, green: Handle) {
        sim.check_green(green)?;
        sim.release_primary()?;
        sim.green_contexts.remove(&green);
    }
    fn cuCtxFromGreenCtx(sim, context: Out<Handle>, green: Handle) {
        sim.check_green(green)?;
        context.write(green + CONVERTED);
    }
    fn cuGreenCtxStreamCreate(sim, stream: Out<Handle>, green: Handle, _flags: u32, _priority: i32) {
        sim.check_green(green)?;
        let context = sim.context_id(crate::context::PRIMARY)?;
        let handle = *stream.write(sim.new_stream(context, crate::state::Kind::NonBlocking));
        sim.streams.get_mut(&handle).unwrap().green = Some(green);
        sim.made_for_green.insert(handle);
    }
}
