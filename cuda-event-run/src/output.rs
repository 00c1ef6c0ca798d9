//! Prints to the standard error that the process started with, on a thread of its own.
//!
//! Descriptor 2 may since have been closed, and reused for one of the program's files. A copy that
//! we kept open would stop a pipe's reader from seeing its end. So we remember only which file it
//! was, and look for that file when there is something to print.

use crate::sync;
use rustix::fs::{Mode, OFlags, Stat};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

/// While the file takes nothing, texts past this many are dropped.
const MAX_WAITING: usize = 16;
/// The longest that an exit waits for the file to take what we have printed.
const MAX_FLUSH: Duration = Duration::from_secs(1);

/// The device and inode of the file.
static IDENTITY: OnceLock<Option<(u64, u64)>> = OnceLock::new();
static PRINTER: OnceLock<SyncSender<Message>> = OnceLock::new();

enum Message {
    Text(String),
    /// It is dropped once all earlier texts have been written.
    Flush(#[expect(dead_code)] SyncSender<()>),
    /// Asks whether the file can still be found.
    Check(SyncSender<bool>),
}

/// Call this before any of the program's code has run.
pub fn remember_standard_error() {
    IDENTITY.get_or_init(|| identity(rustix::fs::fstat(rustix::stdio::stderr())));
}

/// Prints a line or a report in one piece, so that other ranks' lines do not split it.
pub fn print(text: impl std::fmt::Display) {
    let _ = printer().try_send(Message::Text(format!("{text}\n")));
}

/// Otherwise the first thread that prints starts the printer.
pub fn start() {
    printer();
}

fn printer() -> &'static SyncSender<Message> {
    PRINTER.get_or_init(|| {
        let (sender, messages) = sync_channel(MAX_WAITING);
        sync::spawn("cuda-event-text", move || {
            for message in messages {
                match message {
                    Message::Text(text) => {
                        // There is nowhere else to tell of a failure.
                        let _ = find_file().map(|it| File::from(it).write_all(text.as_bytes()));
                    }
                    Message::Check(asker) => _ = asker.send(find_file().is_some()),
                    Message::Flush(_) => {}
                }
            }
        });
        sender
    })
}

pub fn flush() {
    let (sender, flushed) = sync_channel(0);
    if PRINTER.get().is_some_and(|printer| printer.try_send(Message::Flush(sender)).is_ok()) {
        let _ = flushed.recv_timeout(MAX_FLUSH);
    }
}

/// Whether a text that is printed now would be written.
pub fn is_usable() -> bool {
    let (sender, answer) = sync_channel(1);
    printer().try_send(Message::Check(sender)).is_ok() && answer.recv_timeout(MAX_FLUSH) == Ok(true)
}

fn identity(status: rustix::io::Result<Stat>) -> Option<(u64, u64)> {
    status.ok().map(|status| (status.st_dev, status.st_ino))
}

/// A program that redirects descriptor 2 often keeps a copy, as pytest does. Otherwise the parent
/// usually still has the file open.
fn find_file() -> Option<OwnedFd> {
    let wanted = Some((*IDENTITY.get()?)?);
    // This is asked of our own copy, which the program cannot replace meanwhile.
    let is_wanted = |file: &OwnedFd| {
        let flags = rustix::fs::fcntl_getfl(file).unwrap_or(OFlags::RDONLY);
        identity(rustix::fs::fstat(file.as_fd())) == wanted
            && flags.intersects(OFlags::WRONLY | OFlags::RDWR)
    };
    let listed = |process: String| {
        let entries = std::fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten();
        let paths = entries.flatten().map(|entry| entry.path());
        paths.filter(move |path| identity(rustix::fs::stat(path)) == wanted)
    };
    let copy = |number| {
        // SAFETY: a descriptor that has been closed only makes these calls fail.
        let open = unsafe { BorrowedFd::borrow_raw(number) };
        // Closing a copy of another file would release the program's locks on it.
        (identity(rustix::fs::fstat(open)) == wanted).then_some(())?;
        rustix::io::fcntl_dupfd_cloexec(open, 3).ok().filter(is_wanted)
    };
    let reopen = |path| {
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NONBLOCK | OFlags::NOCTTY;
        rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty()).ok().filter(is_wanted)
    };
    copy(2)
        .or_else(|| {
            listed("self".into()).find_map(|it| copy(it.file_name()?.to_str()?.parse().ok()?))
        })
        .or_else(|| listed(std::os::unix::process::parent_id().to_string()).find_map(reopen))
}
