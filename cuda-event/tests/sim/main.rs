//! What only the simulated driver can show: calls, live handles and injected errors.

#[path = "../harness/mod.rs"]
mod harness;

mod calls;
mod injection;
mod load;
mod processes;
mod timing;

use cuda_event::*;
use harness::*;
use std::ffi::{CString, c_char};
use std::sync::{LazyLock, Mutex, MutexGuard};

struct Sim {
    count: unsafe extern "C" fn(*const c_char) -> u64,
    fail: extern "C" fn(u64, u32) -> bool,
    set: unsafe extern "C" fn(*const c_char, u64),
    _library: libloading::Library,
}

/// The controls, for one test at a time.
fn sim() -> MutexGuard<'static, Sim> {
    // SAFETY: these are the signatures in ci/sim.
    static SIM: LazyLock<Mutex<Sim>> = LazyLock::new(|| unsafe {
        let library = libloading::Library::new("libcuda.so.1").expect("run `cargo xtask test`");
        let (count, fail) = (*library.get(b"simCount").unwrap(), *library.get(b"simFail").unwrap());
        let set = *library.get(b"simSet").unwrap();
        Mutex::new(Sim { count, fail, set, _library: library })
    });
    let sim = SIM.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    sim.assert_nothing_is_left();
    sim
}

/// Undoes a `Sim::set` when dropped.
struct Setting<'a>(&'a Sim, CString);

impl Drop for Setting<'_> {
    fn drop(&mut self) {
        // SAFETY: it is a C string.
        unsafe { (self.0.set)(self.1.as_ptr(), 0) };
    }
}

impl Sim {
    #[must_use]
    fn set(&self, name: &str, value: impl Into<u64>) -> Setting<'_> {
        let name = CString::new(name).unwrap();
        // SAFETY: it is a C string.
        unsafe { (self.set)(name.as_ptr(), value.into()) };
        Setting(self, name)
    }

    fn count(&self, what: &str) -> u64 {
        // SAFETY: it is a C string.
        unsafe { (self.count)(CString::new(what).unwrap().as_ptr()) }
    }

    fn counted<T>(&self, what: &str, work: impl FnOnce() -> T) -> u64 {
        let before = self.count(what);
        work();
        self.count(what) - before
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        eventually(|| self.count("retains") == 0);
        let left =
            ["events", "streams", "allocations", "stale handles"].map(|what| self.count(what));
        assert_eq!(left, [0; 4]);
    }
}

#[test]
fn a_driver_from_before_cuda_12_is_too_old() -> Outcome {
    isolated(&[("SIM_DRIVER_VERSION", "11080")], || {
        assert_fails(Context::primary(0), ErrorKind::DriverTooOld, "has CUDA 11.8");
        Ok(())
    })
}

#[test]
fn the_newest_entry_point_is_preferred_and_a_missing_one_is_named() -> Outcome {
    let sim = sim();
    let (ctx, mut version) = (Context::primary(0)?, 0);
    // SAFETY: the pointer is to a local.
    unsafe { support::cuda!(cuDriverGetVersion(&mut version)) }?;
    let entry = if version >= 12_080 { "cuEventElapsedTime_v2" } else { "cuEventElapsedTime" };
    let event = Event::new(&ctx)?;
    assert_eq!(sim.counted(entry, || event.elapsed_since(&event)), 1);
    let missing = sys::resolve("cuGreenCtxWaitEvent").unwrap_err();
    assert_eq!(missing.to_string(), "libcuda.so.1 has no cuGreenCtxWaitEvent");
    Ok(())
}
