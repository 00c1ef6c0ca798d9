//! The one exchange on the user's socket: an offer with the counter's file, and an answer.
//!
//! The offer is `OFFER`, and then eight bytes that name the writer's process. The answer is
//! `ACCEPTED` or `REFUSED`. Neither end reads any further, or changes the socket's settings.

use super::page::{fault_in, system};
use crate::error::{Error, ErrorKind, Result};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use std::hash::{BuildHasher, RandomState};
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// The last byte is the version of this exchange, and of the page's layout.
const OFFER: [u8; 8] = *b"cuevcnt1";
const ACCEPTED: [u8; 8] = *b"cuevcnt+";
const REFUSED: [u8; 8] = *b"cuevcnt-";
const DEFAULT_LIMIT: Duration = Duration::from_secs(10);
const NO_ANSWER: &str = "the other end did not answer within the socket's read timeout, or 10 s if \
                         it has none; one process must offer while another accepts";

/// Process ids repeat between namespaces, and the hasher's keys repeat after a fork, so it takes both.
static THIS_PROCESS: LazyLock<[u8; 8]> = LazyLock::new(|| {
    RandomState::new().hash_one((std::process::id(), Instant::now())).to_le_bytes()
});

pub(super) struct Handshake<'a> {
    socket: &'a UnixStream,
    deadline: Option<Instant>,
    call: &'static str,
}

impl<'a> Handshake<'a> {
    pub fn begin(socket: &'a UnixStream, call: &'static str) -> Result<Self> {
        let limit = socket.read_timeout().map_err(|error| system(call, error))?;
        Ok(Self {
            socket,
            deadline: Instant::now().checked_add(limit.unwrap_or(DEFAULT_LIMIT)),
            call,
        })
    }

    pub fn offer(&self, file: &OwnedFd) -> Result<()> {
        self.send(&[OFFER, *THIS_PROCESS].concat(), &[file.as_fd()])?;
        // A late reader would take this offer for the next one, and pair the wrong counters.
        let withdraw = |error: Error| {
            let _ = self.socket.shutdown(Shutdown::Both);
            if error.kind() != ErrorKind::TimedOut {
                return error;
            }
            self.error(
                error.kind(),
                &format!("{NO_ANSWER}; the socket is shut now, so connect again"),
            )
        };
        match self.receive(&mut None).map_err(withdraw)? {
            ACCEPTED => Ok(()),
            REFUSED => {
                Err(self
                    .error(ErrorKind::PeerGone, "the reader refused the counter; see its error"))
            }
            OFFER => Err(self.faulty("it offers a counter too, where one end must accept")),
            _ => Err(self.faulty("its answer is not a counter's")),
        }
    }

    /// Gives the offered file to `open`, and tells the writer whether that worked.
    pub fn accept<T>(&self, open: impl FnOnce(OwnedFd) -> Result<T>) -> Result<T> {
        let mut file = None;
        if self.receive(&mut file)? != OFFER {
            return Err(
                self.faulty("what it sent is not a counter's offer, or is another version's")
            );
        }
        let process = self.receive(&mut file)?;
        let opened = self.check(process, file).and_then(open);
        let answered = self.send(if opened.is_ok() { &ACCEPTED } else { &REFUSED }, &[]);
        opened.and_then(|opened| answered.map(|()| opened))
    }

    fn check(&self, process: [u8; 8], file: Option<OwnedFd>) -> Result<OwnedFd> {
        if process == *THIS_PROCESS {
            let advice = "the writer is in this process, where a stream's wait could block the \
                          signal that it waits for; use a marker";
            return Err(self.error(ErrorKind::OwnHandle, advice));
        }
        let file =
            file.ok_or_else(|| self.faulty("no file came with it, or too many are open here"))?;
        fault_in(&file).map_or(Ok(file), |fault| Err(self.faulty(fault)))
    }

    fn send(&self, bytes: &[u8], files: &[BorrowedFd<'_>]) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !files.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(files));
        }
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        // A Unix socket never splits so few bytes.
        let send =
            || rustix::net::sendmsg(self.socket, &[IoSlice::new(bytes)], &mut control, flags);
        self.when_ready(PollFlags::OUT, send).map(drop)
    }

    /// Returns the next eight bytes, and keeps the first file that comes with them.
    fn receive(&self, file: &mut Option<OwnedFd>) -> Result<[u8; 8]> {
        let (mut bytes, mut filled) = ([0; 8], 0);
        while filled < bytes.len() {
            let mut space =
                [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1), ScmCredentials(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let rest = &mut [IoSliceMut::new(&mut bytes[filled..])];
            let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
            let receive = || rustix::net::recvmsg(self.socket, rest, &mut control, flags);
            match self.when_ready(PollFlags::IN, receive)?.bytes {
                0 => return Err(self.closed()),
                count => filled += count,
            }
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(mut files) = message {
                    *file = file.take().or(files.next());
                }
            }
        }
        Ok(bytes)
    }

    fn when_ready<T>(
        &self,
        events: PollFlags,
        mut attempt: impl FnMut() -> rustix::io::Result<T>,
    ) -> Result<T> {
        loop {
            match attempt() {
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(Errno::PIPE | Errno::CONNRESET) => return Err(self.closed()),
                outcome => return outcome.map_err(|error| system(self.call, error)),
            }
            let left = self.deadline.map(|at| at.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return Err(self.error(ErrorKind::TimedOut, NO_ANSWER));
            }
            let left = left.and_then(|left| left.try_into().ok());
            // The next attempt meets any error that this does.
            let _ = rustix::event::poll(&mut [PollFd::new(self.socket, events)], left.as_ref());
        }
    }

    fn closed(&self) -> Error {
        self.error(
            ErrorKind::PeerGone,
            "the socket was closed or shut down, at one end or the other",
        )
    }

    fn faulty(&self, fault: &str) -> Error {
        self.error(ErrorKind::MalformedHandle, &format!("the other end is faulty: {fault}"))
    }

    fn error(&self, kind: ErrorKind, advice: &str) -> Error {
        Error::new(kind, self.call, advice.to_owned())
    }
}
