//! The one device, and its contexts.

use crate::entry::{Out, SPIN};
use crate::state::{Context, Sim};
use crate::this_thread::{STACK, current_handle};
use crate::work::PEAK_MHZ;
use crate::*;

pub const PRIMARY: Handle = 0x1000;
const CLOCK_RATE: u32 = 13;
const MPS_ENABLED: u32 = 133;
const NAME: &[u8] = b"Simulated GPU\0";

impl Context {
    fn new(id: Handle, flags: u32) -> Self {
        Self { id, faulted: false, flags, device: 0 }
    }
}

impl Sim {
    /// A green context's handle gives its primary context's id.
    pub fn context_id(&self, handle: Handle) -> Result<Handle> {
        if let Some(green) = green_of(handle) {
            return self.check_green(green).and_then(|()| self.context_id(PRIMARY));
        }
        self.contexts.get(&handle).map(|context| context.id).ok_or(CONTEXT_IS_DESTROYED)
    }

    pub fn current(&self) -> Result<Handle> {
        let id = self.context_id(current_handle().ok_or(INVALID_CONTEXT)?)?;
        self.usable(id).map(|()| id)
    }

    pub fn usable(&self, id: Handle) -> Result {
        let context = self.contexts.values().find(|context| context.id == id);
        let code = || self.setting("fault code").map_or(LAUNCH_FAILED, |code| code as _);
        if context.ok_or(CONTEXT_IS_DESTROYED)?.faulted { Err(code()) } else { Ok(()) }
    }

    pub fn synchronize(&self, id: Handle) -> Result {
        let busy =
            self.streams.values().any(|stream| stream.context == id && !stream.queue.is_empty());
        if busy { Err(SPIN) } else { Ok(()) }
    }

    pub fn retain_primary(&mut self) {
        let id = self.handle();
        self.contexts.entry(PRIMARY).or_insert_with(|| Context::new(id, 0));
        self.primary_retains += 1;
    }

    pub fn release_primary(&mut self) -> Result {
        match self.primary_retains {
            0 => return Err(self.stale_handle()),
            1 if self.contexts.contains_key(&PRIMARY) => self.destroy(PRIMARY)?,
            _ => {}
        }
        self.primary_retains -= 1;
        Ok(())
    }

    /// Its events and streams stay in the books, so that a leak is still counted.
    fn destroy(&mut self, handle: Handle) -> Result {
        let id = self.context_id(handle)?;
        self.synchronize(id)?;
        self.registered.retain(|_, context| *context != id);
        self.contexts.remove(&handle);
        Ok(())
    }
}

pub fn driver_version() -> i32 {
    let built = if cfg!(feature = "old-driver") { 12_020 } else { 13_000 };
    std::env::var("SIM_DRIVER_VERSION").map_or(built, |text| text.parse().unwrap())
}

entry_points! {
    fn cuDriverGetVersion(_sim, version: Out<i32>) { version.write(driver_version()) }
    fn cuDeviceGetCount(_sim, count: Out<i32>) { count.write(1) }
    fn cuDeviceGet(_sim, device: Out<i32>, ordinal: i32) { device.write(ordinal) }
    fn cuDeviceGetName(_sim, name: Out<[u8; NAME.len()]>, _size: i32, _device: i32) {
        name.write(NAME.try_into().unwrap())
    }
    fn cuDeviceGetAttribute(sim, value: Out<i32>, attribute: u32, _device: i32) {
        value.write(match attribute {
            CLOCK_RATE => 1000 * PEAK_MHZ as i32,
            MPS_ENABLED => sim.setting("MPS").is_some().into(),
            _ => 1 << 16,
        })
    }
    fn cuDevicePrimaryCtxRetain(sim, context: Out<Handle>, _device: i32) {
        sim.retain_primary();
        context.write(PRIMARY);
    }
    fn cuDevicePrimaryCtxRelease_v2(sim, _device: i32) { sim.release_primary()? }
    fn cuDevicePrimaryCtxReset_v2(sim, _device: i32) { sim.destroy(PRIMARY)? }
    fn cuDevicePrimaryCtxGetState(sim, _device: i32, flags: Out<u32>, active: Out<i32>) {
        flags.write(0);
        active.write(sim.contexts.contains_key(&PRIMARY).into());
    }
    fn cuCtxCreate_v2(sim, context: Out<Handle>, flags: u32, device: i32) {
        let id = *context.write(sim.handle());
        sim.contexts.insert(id, Context { device, ..Context::new(id, flags) });
        STACK.with_borrow_mut(|stack| stack.push(id));
    }
    fn cuCtxDestroy_v2(sim, context: Handle) {
        sim.destroy(context)?;
        STACK.with_borrow_mut(|stack| stack.pop_if(|top| *top == context));
    }
    fn cuCtxPushCurrent_v2(sim, context: Handle) {
        if green_of(context).is_some_and(|green| sim.check_green(green).is_err()) {
            return Err(sim.stale_handle());
        }
        sim.context_id(context)?;
        STACK.with_borrow_mut(|stack| stack.push(context));
    }
    fn cuCtxPopCurrent_v2(_sim, context: Out<Handle>) {
        context.write(STACK.with_borrow_mut(Vec::pop).ok_or(INVALID_CONTEXT)?)
    }
    fn cuCtxSetCurrent(_sim, context: Handle) {
        STACK.with_borrow_mut(|stack| {
            stack.pop();
            stack.extend(Some(context).filter(|context| *context != 0));
        })
    }
    fn cuCtxGetCurrent(_sim, context: Out<Handle>) { context.write(current_handle().unwrap_or(0)) }
    fn cuCtxGetDevice(sim, device: Out<i32>) {
        // A primary context still knows its device after a reset.
        if current_handle() != Some(PRIMARY) || sim.contexts.contains_key(&PRIMARY) {
            sim.current()?;
        }
        let current = current_handle().and_then(|handle| sim.contexts.get(&handle));
        device.write(current.map_or(0, |context| context.device));
    }
    fn cuCtxGetId(sim, context: Handle, id: Out<u64>) {
        let context = if context == 0 { current_handle().ok_or(INVALID_CONTEXT)? } else { context };
        let regular = sim.context_id(context)?;
        id.write(green_of(context).unwrap_or(regular) as u64);
    }
    fn cuCtxGetFlags(sim, flags: Out<u32>) {
        let id = sim.current()?;
        flags.write(sim.contexts.values().find(|context| context.id == id).unwrap().flags);
    }
    /// Only the L2 cache's part for persisting accesses is simulated.
    fn cuCtxGetLimit(sim, bytes: Out<usize>, _limit: u32) {
        sim.current()?;
        bytes.write(sim.persisting_bytes);
    }
    fn cuCtxSetLimit(sim, _limit: u32, bytes: usize) {
        sim.current()?;
        sim.persisting_bytes = bytes;
    }
    fn cuCtxSynchronize(sim) {
        sim.block(|sim| {
            let id = sim.current()?;
            sim.refuse_any_capture(id)?;
            Ok(sim.all_work_in(id))
        })?
    }
}
