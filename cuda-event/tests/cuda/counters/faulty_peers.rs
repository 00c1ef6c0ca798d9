//! Peers that break the handshake's rules, or the counter's.

use super::{Writer, socket_from_parent};
use crate::*;
use rustix::fs::{FlockOperation, MemfdFlags, SealFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use std::fs::File;
use std::io::{BufRead, BufReader, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

const OFFER: &[u8] = b"cuevcnt1somebody";
const BYTES: u64 = 65_536;
const SEALED: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

fn file(bytes: u64, seals: SealFlags) -> Outcome<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(rustix::fs::memfd_create("faulty counter", flags)?);
    file.set_len(bytes)?;
    rustix::fs::fcntl_add_seals(&file, seals)?;
    Ok(file)
}

fn offer(socket: &UnixStream, file: &File) -> Outcome {
    let (mut space, files) =
        ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [file.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    rustix::net::sendmsg(socket, &[IoSlice::new(OFFER)], &mut control, SendFlags::empty())?;
    Ok(())
}

/// Counts the descriptors and the mappings of counters' files.
fn uses_of_counters() -> usize {
    let links = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let names = links.filter_map(|link| std::fs::read_link(link.path()).ok());
    let open = names.filter(|name| name.to_string_lossy().contains(" counter")).count();
    open + std::fs::read_to_string("/proc/self/maps").unwrap().matches(" counter").count()
}

#[test]
fn each_bad_handshake_has_a_clear_error_and_leaves_nothing_open() -> Outcome {
    let gpu = gpu();
    let against = |peer: &dyn Fn(&UnixStream) -> Outcome| -> Outcome<[Result<(), Error>; 2]> {
        let [(ours, theirs), (our_second, their_second)] =
            [UnixStream::pair()?, UnixStream::pair()?];
        for (ours, theirs) in [(&ours, &theirs), (&our_second, &their_second)] {
            ours.set_read_timeout(Some(4 * SHORT))?;
            peer(theirs)?;
        }
        let accepted = CounterReader::accept(&gpu.ctx, &ours).map(drop);
        Ok([accepted, CounterWriter::offer(&gpu.ctx, &our_second).map(drop)])
    };
    let sending = |bytes: &'static [u8]| move |mut peer: &UnixStream| Ok(peer.write_all(bytes)?);
    for outcome in against(&sending(b""))?.into_iter().chain(against(&sending(b"cue"))?) {
        assert_fails(outcome, ErrorKind::TimedOut, "read timeout");
    }
    for outcome in against(&sending(b"GET / HTTP/1.1\r\n"))? {
        assert_fails(outcome, ErrorKind::MalformedHandle, "not a counter's");
    }
    for outcome in against(&|peer| Ok(peer.shutdown(std::net::Shutdown::Both)?))? {
        assert_fails(outcome, ErrorKind::PeerGone, "was closed");
    }
    let [accepted, offered] = against(&sending(OFFER))?;
    assert_fails(accepted, ErrorKind::MalformedHandle, "no file");
    assert_fails(offered, ErrorKind::MalformedHandle, "one end must accept");
    for (file, fault) in [
        (file(BYTES, SealFlags::empty())?, "not sealed"),
        (File::open("/dev/null")?, "not sealed"),
        (file(8, SEALED)?, "wrong size"),
        (file(BYTES, SEALED | SealFlags::WRITE)?, "cannot be written"),
    ] {
        let [accepted, _] = against(&|peer| offer(peer, &file))?;
        assert_fails(accepted, ErrorKind::MalformedHandle, fault);
    }
    eventually(|| uses_of_counters() == 0);
    Ok(())
}

/// Stores each line's number in the counter.
fn store_anything() -> Outcome {
    let (mut socket, file) = (socket_from_parent()?, file(BYTES, SEALED)?);
    rustix::fs::fcntl_lock(&file, FlockOperation::LockShared)?;
    offer(&socket, &file)?;
    socket.read_exact(&mut [0; 8])?;
    for line in BufReader::new(&socket).lines() {
        file.write_all_at(&line?.parse::<u64>()?.to_ne_bytes(), 0)?;
        writeln!(&socket, "done")?;
    }
    Ok(())
}

#[test]
fn a_counter_that_runs_backwards_or_wild_ends_and_holds_no_stream() -> Outcome {
    if is_child() {
        return store_anything();
    }
    let gpu = gpu();
    for wrong in [2, u64::MAX] {
        let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
        let (gate, _pending) = held(&gpu.a);
        let came = reader.stream_wait(&gpu.a, 5, LONG)?;
        writer.tell(&["5"])?;
        came.wait()?;
        writer.tell(&[&wrong.to_string()])?;
        gate.open()?;
        assert!(is_free(&gpu.a));
        assert_fails(reader.reaching(6).wait(), ErrorKind::MalformedHandle, "ended at 5");
    }
    Ok(())
}

#[test]
fn an_offer_that_ran_out_of_time_is_not_followed_by_another() -> Outcome {
    let (gpu, (ours, _theirs)) = (gpu(), UnixStream::pair()?);
    ours.set_read_timeout(Some(SHORT))?;
    assert_fails(CounterWriter::offer(&gpu.ctx, &ours), ErrorKind::TimedOut, "did not answer");
    assert_fails(CounterWriter::offer(&gpu.ctx, &ours), ErrorKind::PeerGone, "was closed");
    Ok(())
}
