//! Starts the other process, which is this program again.

use crate::gpu::Result;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

/// With this and a role as its arguments, the program is the other process.
pub const FLAG: &str = "--counter-peer";
pub const LIMIT: Duration = Duration::from_secs(20);

pub fn start(role: &str) -> Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(LIMIT))?;
    let mut command = Command::new(std::env::current_exe()?);
    Ok((command.args([FLAG, role]).stdin(OwnedFd::from(theirs)).spawn()?, ours))
}
