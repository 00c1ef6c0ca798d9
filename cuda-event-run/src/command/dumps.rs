//! The variables with which `--dump` has the driver write dumps into the current folder.

use super::environment::Changes;
use crate::settings::{DUMP_FILE, DUMP_PIPE, Settings};
use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;
use std::time::SystemTime;

/// A kernel's name and line need only its code. `skip_abort` leaves the exit to the program.
const FLAGS: &str = "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,\
                     skip_local_memory,skip_constbank_memory,skip_abort";

/// `outer` is what a command around this one was given.
pub fn changes(settings: &Settings, outer: &Settings) -> Result<Changes> {
    if !settings.dump || outer.dump && outer.abort == settings.abort {
        return Ok(Vec::new());
    }
    let mut names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let set = names.find(|name| name.starts_with("CUDA_") && name.contains("COREDUMP"));
    // An outer command may have set them.
    if let Some(name) = set.filter(|_| !outer.dump) {
        bail!("--dump sets the driver's variables for dumps itself, so unset {name}");
    }
    let folder = std::env::current_dir()?;
    rustix::fs::access(&folder, Access::WRITE_OK)
        .with_context(|| format!("--dump cannot write to {}", folder.display()))?;
    ensure!(!folder.to_string_lossy().contains('%'), "the driver misreads a % in a dump's folder");
    // Several hosts may share the folder, and use the same process ids.
    let name = format!("cuda-event-{:x}-%p", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());
    let mut changes = vec![
        ("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1".into()),
        ("CUDA_COREDUMP_GENERATION_FLAGS", FLAGS.into()),
        (DUMP_FILE, folder.join(format!("{name}.dump")).into()),
    ];
    if settings.abort {
        changes.push(("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "1".into()));
        changes.push((DUMP_PIPE, std::env::temp_dir().join(format!("{name}.pipe")).into()));
    }
    Ok(changes)
}
