//! What every entry point shares, and the controls that tests use.

use crate::state::Sim;
use crate::this_thread::is_relaxed;
use crate::{Code, NOT_READY, Result};
use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, Mutex, MutexGuard, Once};
use std::time::Duration;

static SIM: LazyLock<Mutex<Sim>> = LazyLock::new(Mutex::default);

/// Exports driver functions. An `Out<T>` argument is a pointer to write through.
macro_rules! entry_points {
    ($($(#[$attribute:meta])* fn $name:ident($sim:ident $(, $argument:ident: $type:ty)*) $body:block)*) => {$(
        $(#[$attribute])*
        const _: () = {
            #[unsafe(no_mangle)]
            extern "C" fn $name($($argument: $type),*) -> $crate::Code {
                $crate::entry::call(stringify!($name), |$sim| {
                    $body;
                    Ok(())
                })
            }
            list_entry_point!($name);
        };
    )*};
}

/// Adds a function to the table that `cuGetProcAddress` reads.
macro_rules! list_entry_point {
    ($name:ident) => {
        #[used]
        #[unsafe(link_section = "entry_points")]
        static LISTED: $crate::entry::EntryPoint =
            $crate::entry::EntryPoint { name: stringify!($name), address: $name as *const () };
    };
}

pub struct EntryPoint {
    pub name: &'static str,
    pub address: *const (),
}

// SAFETY: the address is a function's.
unsafe impl Sync for EntryPoint {}

pub type Out<'a, T> = &'a mut std::mem::MaybeUninit<T>;

/// Not the driver's: these make `call` try again, after a yield or a sleep.
pub const SPIN: Code = u32::MAX;
pub const SLEEP: Code = u32::MAX - 1;

pub fn lock() -> MutexGuard<'static, Sim> {
    let mut sim = SIM.lock().unwrap();
    sim.advance();
    sim
}

/// Makes work end on time from now on, even while this process makes no call.
pub fn keep_advancing() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        std::thread::spawn(|| {
            loop {
                drop(lock());
                std::thread::sleep(Duration::from_micros(500));
            }
        });
    });
}

pub fn call(name: &'static str, mut body: impl FnMut(&mut Sim) -> Result) -> Code {
    let mut sim = lock();
    sim.count(name);
    sim.count("calls");
    let injected = sim.injection.take_if(|(before, _)| *before == 0).map(|(_, code)| code);
    let injected = injected.or(sim.setting(name).map(|code| code as Code));
    sim.injection.iter_mut().for_each(|(before, _)| *before -= 1);
    // Nothing can make up for a release that fails, so those still take effect.
    let verbs = ["Destroy", "Release", "Pop", "Free", "Unregister", "Unload", "EndCapture"];
    let releases = verbs.iter().any(|verb| name.contains(verb))
        || name == "cuThreadExchangeStreamCaptureMode" && is_relaxed();
    if let (Some(code), false) = (injected, releases) {
        return code;
    }
    loop {
        let outcome = body(&mut sim);
        drop(sim);
        match outcome {
            Err(SPIN) => std::thread::yield_now(),
            Err(SLEEP) => std::thread::sleep(Duration::from_micros(500)),
            outcome => return injected.or(outcome.err()).unwrap_or(0),
        }
        sim = lock();
    }
}

/// Turns a query's answer into a wait's.
pub fn wait(query: Result, how: Code) -> Result {
    query.map_err(|code| if code == NOT_READY { how } else { code })
}

/// Returns the calls of one function, or one of the totals named here and in `Sim::count`'s callers.
#[unsafe(no_mangle)]
unsafe extern "C" fn simCount(what: *const c_char) -> u64 {
    let sim = lock();
    // SAFETY: tests pass a C string.
    match unsafe { CStr::from_ptr(what) }.to_str().unwrap() {
        "events" => sim.events.len() as u64,
        "streams" => sim.streams.values().filter(|stream| stream.is_owned()).count() as u64,
        "graphs" => sim.graphs.len() as u64,
        "modules" => sim.modules.len() as u64,
        "allocations" => sim.memory.len() as u64,
        "threads freeing" => sim.freeing.len() as u64,
        "retains" => sim.primary_retains,
        name => sim.counts.get(name).copied().unwrap_or(0),
    }
}

/// Fails one call with `code`, after letting `before` through. Code 0 cancels that.
/// Returns whether an earlier injection was still waiting.
#[unsafe(no_mangle)]
extern "C" fn simFail(before: u64, code: Code) -> bool {
    std::mem::replace(&mut lock().injection, (code != 0).then_some((before, code))).is_some()
}

/// Changes the driver's behaviour until the name is set to 0. A function's name makes every call
/// of it fail with `value`. The other names are explained where `Sim::setting` reads them.
#[unsafe(no_mangle)]
unsafe extern "C" fn simSet(name: *const c_char, value: u64) {
    // SAFETY: tests pass a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
    let settings = &mut lock().settings;
    if value == 0 {
        settings.remove(name)
    } else {
        settings.insert(name.into(), value)
    };
}
