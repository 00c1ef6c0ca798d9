//! The pipe that takes a request for a dump, which kills every context.

use crate::dump;
use crate::entry::lock;
use crate::work::Work;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

/// Starts to listen on the pipe, if the environment names one.
pub fn listen() {
    let Some(pipe) = dump::path_in("CUDA_COREDUMP_PIPE") else { return };
    let name = std::ffi::CString::new(pipe.as_os_str().as_encoded_bytes()).unwrap();
    // SAFETY: the name is a C string.
    unsafe { libc::mkfifo(name.as_ptr(), 0o600) };
    std::thread::spawn(move || {
        // The driver opens its end some time after `cuInit` has returned.
        std::thread::sleep(Duration::from_millis(100));
        let Ok(mut pipe) = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(pipe)
        else {
            return;
        };
        while !matches!(pipe.read(&mut [0]), Ok(1)) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let mut sim = lock();
        let mut first_in_each = sim.streams.values().filter_map(|stream| stream.queue.front());
        let is_spinning = first_in_each.any(|queued| matches!(queued.work, Work::Run { .. }));
        let contexts: Vec<_> = sim.contexts.values().map(|context| context.id).collect();
        contexts.into_iter().for_each(|context| sim.fault(context));
        drop(sim);
        // The program gets time to meet the fault before the dump appears.
        std::thread::sleep(Duration::from_millis(100));
        dump::write(is_spinning.then_some("spin"));
    });
}
