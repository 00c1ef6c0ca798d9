//! `--dump`: the driver writes a dump of the device at a fault, or when we write to its pipe.

use super::dump_file::running_kernels;
use crate::naming::short_kernel_name;
use crate::settings::{DUMP_FILE, DUMP_PIPE};
use crate::state::Dump;
use cuda_event::sys::CUresult;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// The longest that we wait for a dump.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// The driver has at least begun a dump by then.
const MAX_START: Duration = Duration::from_secs(5);
const CHECK_EVERY: Duration = Duration::from_millis(50);

/// Where the driver writes. A dump is there only until we have read it.
static PATH: OnceLock<PathBuf> = OnceLock::new();

/// A dump, and the names of its running kernels as the driver gives them.
pub type Reading = Result<(Dump, Vec<Vec<u8>>), String>;

pub struct Dumps {
    path: &'static PathBuf,
    pipe_path: Option<PathBuf>,
    pipe: Option<File>,
    count: u32,
}

/// With dumps enabled, a wait for a kernel whose assertion has failed can succeed.
#[inline]
pub fn fail_if_dumped(result: CUresult) -> CUresult {
    let is_dumped = result == CUresult::CUDA_SUCCESS && PATH.get().is_some_and(|it| it.exists());
    if is_dumped { CUresult::CUDA_ERROR_LAUNCH_FAILED } else { result }
}

impl Dumps {
    /// Returns `None` if the program has cleared the driver's variables.
    pub fn new() -> Option<Self> {
        let (path, pipe_path) = (our_path(DUMP_FILE)?, our_path(DUMP_PIPE));
        Some(Self { path: PATH.get_or_init(|| path), pipe_path, pipe: None, count: 0 })
    }

    /// Opens the driver's pipe and removes its name, which the driver would leave behind. Opening
    /// fails until the driver is reading, so call this again later.
    pub fn take_pipe(&mut self) {
        if let (Some(path), None) = (&self.pipe_path, &self.pipe) {
            let opened = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path);
            self.pipe = opened.ok().inspect(|_| _ = fs::remove_file(path));
        }
    }

    /// Asks for a dump, which kills the context.
    pub fn request(&mut self) -> Reading {
        let pipe = self.pipe.as_mut().ok_or("the driver takes no requests for a dump")?;
        pipe.write_all(b"1\n").map_err(|error| format!("the driver gave no dump: {error}"))?;
        self.read()
    }

    /// Waits for the dump, and moves it out of the way of the next.
    pub fn read(&mut self) -> Reading {
        let names = self.wait_for_names();
        self.count += 1;
        let kept = self.path.with_extension(format!("{}.dump", self.count));
        fs::rename(self.path, &kept).map_err(|error| {
            format!("the driver left no dump in {}: {error}", self.path.display())
        })?;
        let path = kept.display().to_string();
        let names = names.ok_or(format!("the dump could not be read; cuda-gdb may open {path}"))?;
        let shortened = names.iter().map(|name| short_kernel_name(&String::from_utf8_lossy(name)));
        Ok((Dump { path, running_kernels: shortened.collect() }, names))
    }

    fn wait_for_names(&self) -> Option<Vec<Vec<u8>>> {
        let (began, mut last_size) = (Instant::now(), None);
        while began.elapsed() < if last_size.is_some() { PATIENCE } else { MAX_START } {
            let size = fs::metadata(self.path).ok().map(|status| status.len());
            // The table of sections is written last, so a dump that can be read is complete.
            let has_settled = std::mem::replace(&mut last_size, size) == size;
            let bytes = has_settled.then(|| fs::read(self.path).ok()).flatten();
            if let Some(names) = bytes.and_then(|bytes| running_kernels(&bytes)) {
                return Some(names);
            }
            std::thread::sleep(CHECK_EVERY);
        }
        None
    }
}

impl Drop for Dumps {
    fn drop(&mut self) {
        self.pipe_path.iter().for_each(|path| _ = fs::remove_file(path));
    }
}

/// Returns the path in one of the driver's variables, as the driver reads it in this process.
fn our_path(variable: &str) -> Option<PathBuf> {
    let pattern = PathBuf::from(std::env::var_os(variable)?);
    let name = pattern.file_name()?.to_str()?.replace("%p", &std::process::id().to_string());
    Some(pattern.with_file_name(name))
}
