//! What the command asks of the samplers, and the files in which they answer.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

pub const VARIABLE: &str = "CUDA_EVENT_PROFILE";

/// A process's recording has this extension, and its name starts with the process's id and a dash.
pub const RECORDING: &str = "json";
/// An empty file with this extension says that the recording of the same name has lasted its
/// duration, and is final.
pub const FINISHED: &str = "finished";

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// This counts from the process's first launch.
    pub skip: Duration,
    pub duration: Option<Duration>,
    /// Where the recordings go. Only the command that made it reads it, and then removes it.
    pub folder: OsString,
}

impl Plan {
    pub fn inherited() -> Option<Self> {
        serde_json::from_str(&std::env::var(VARIABLE).ok()?).ok()
    }
}

/// A reader finds the old contents or the new, even if this process is killed meanwhile.
pub fn replace_file(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let new = path.with_extension("new");
    std::fs::write(&new, contents)?;
    std::fs::rename(new, path)
}
