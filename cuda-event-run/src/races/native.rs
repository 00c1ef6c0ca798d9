//! The calling thread's native frames, for a program with no Python.

use cuda_event::internal::{Plain, shortened};
use rustc_hash::FxHasher;
use std::backtrace::Backtrace;
use std::ffi::{c_int, c_void};
use std::hash::Hasher;

/// This includes our own frames, and those of CUDA's runtime.
const MAX_HASHED: usize = 48;
const MAX_FRAMES: usize = 6;
const MAX_NAME: usize = 100;
/// Frames of CUDA's runtime and of a language's own start say nothing of the program.
const HIDDEN: [&str; 11] = [
    "<unknown>",
    "_",
    "alloc::",
    "clone3",
    "core::",
    "cudaLaunch",
    "cudaMem",
    "cudart::",
    "libcudart",
    "start_thread",
    "std::",
];

// The C library's `backtrace` would take the loader's lock.
unsafe extern "C" {
    fn _Unwind_Backtrace(each: extern "C" fn(*mut c_void, &mut Walk) -> c_int, walk: &mut Walk);
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

#[derive(Default)]
#[repr(C)]
struct Walk {
    hash: u64,
    frames: usize,
}

/// Tells calls apart by their return addresses. Only an address's place in its page is the same in
/// every run.
pub fn hash() -> u64 {
    extern "C" fn add(frame: *mut c_void, walk: &mut Walk) -> c_int {
        let mut hasher = FxHasher::with_seed(walk.hash as usize);
        // SAFETY: the unwinder has just given us the frame.
        hasher.write_usize(unsafe { _Unwind_GetIP(frame) } % 4096);
        *walk = Walk { hash: hasher.finish(), frames: walk.frames + 1 };
        // Any answer but zero ends the walk.
        (walk.frames == MAX_HASHED).into()
    }
    let mut walk = Walk::default();
    // SAFETY: `add` takes what the unwinder passes.
    unsafe { _Unwind_Backtrace(add, &mut walk) };
    walk.hash
}

/// Returns the frames, innermost first, with their lines if the program has debugging information.
/// Reading that can take a second.
pub fn lines() -> Vec<String> {
    lines_in(&Backtrace::force_capture().to_string())
}

/// The standard library gives its frames only as text.
fn lines_in(backtrace: &str) -> Vec<String> {
    let mut frames: Vec<(&str, Option<&str>)> = Vec::new();
    for line in backtrace.lines().map(str::trim) {
        match (line.strip_prefix("at "), frames.last_mut()) {
            (Some(source), Some(frame)) => frame.1 = Some(source),
            _ => frames.push((line.split_once(": ").map_or(line, |(_, name)| name), None)),
        }
    }
    // In a release, our own frames have neither names nor lines.
    let is_in = |source: Option<&str>, folder| source.is_some_and(|it| it.contains(folder));
    let ours = frames.iter().rposition(|(_, source)| is_in(*source, "cuda-event-run/src/"));
    frames.drain(..ours.map_or(0, |outermost| outermost + 1));
    frames.retain(|(name, source)| {
        !is_in(*source, "/rustc/") && !HIDDEN.iter().any(|start| name.starts_with(start))
    });
    let worded = frames.into_iter().take(MAX_FRAMES).map(|(name, source)| {
        let name = shortened(&Plain(name), MAX_NAME);
        source.map_or(name.to_string(), |it| format!("{} in {name}", Plain(without_column(it))))
    });
    worded.collect()
}

fn without_column(source: &str) -> &str {
    let is_number = |it: &str| it.parse::<u32>().is_ok();
    let ends_with_line = |it: &&str| it.rsplit(':').next().is_some_and(is_number);
    source.rsplit_once(':').map(|(start, _)| start).filter(ends_with_line).unwrap_or(source)
}
