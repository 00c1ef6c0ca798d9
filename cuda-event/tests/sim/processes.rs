//! Two processes, where a GPU would hide the outcome or take too long.

use crate::*;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

fn socket_from_parent() -> Outcome<UnixStream> {
    Ok(std::io::stdin().as_fd().try_clone_to_owned()?.into())
}

#[test]
fn an_exit_gives_up_on_a_signal_that_does_not_come() -> Outcome {
    if is_child() {
        let stream = Stream::new(&Context::primary(0)?)?;
        let writer = CounterWriter::offer(stream.context(), &socket_from_parent()?)?;
        let _gate = stream.hold(Duration::MAX)?;
        writer.signal(&stream, 1)?;
        std::process::exit(0);
    }
    let (_sim, (socket, theirs)) = (sim(), UnixStream::pair()?);
    let mut writer = this_test().stdin(OwnedFd::from(theirs)).spawn()?;
    let reader = CounterReader::accept(&Context::primary(0)?, &socket)?;
    assert_fails(reader.reaching(1).wait_timeout(LONG), ErrorKind::PeerGone, "exited");
    assert!(writer.wait()?.success());
    Ok(())
}

#[test]
fn an_imported_event_is_destroyed_only_once_each_wait_for_it_has_passed() -> Outcome {
    if is_child() {
        let (stream, mut socket) = (Stream::new(&Context::primary(0)?)?, socket_from_parent()?);
        let shareable = EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING;
        let (event, gate) = (Event::with_flags(stream.context(), shareable)?, stream.hold(LONG)?);
        event.record(&stream)?;
        socket.write_all(event.ipc_handle()?.as_bytes())?;
        socket.read_exact(&mut [0])?;
        gate.open().and(event.synchronize())?;
        return Ok(socket.read(&mut [0]).map(drop)?);
    }
    let (sim, (mut socket, theirs), mut handle) = (sim(), UnixStream::pair()?, [0; 64]);
    let mut exporter = this_test().stdin(OwnedFd::from(theirs)).spawn()?;
    socket.read_exact(&mut handle)?;
    let (stream, destroyed) = (Stream::new(&Context::primary(0)?)?, sim.count("cuEventDestroy_v2"));
    // SAFETY: the exporter keeps its event until the socket is closed.
    let import = || unsafe { Event::open_ipc(stream.context(), &handle.into()) };
    stream.wait_event(import()?)?;
    match stream.context().wait_event(import()?) {
        Err(error) if error.kind() == ErrorKind::DriverTooOld => {}
        waited => waited?,
    }
    assert_eq!(sim.count("cuEventDestroy_v2"), destroyed);
    socket.write_all(&[0])?;
    eventually(|| sim.count("cuEventDestroy_v2") == destroyed + 2);
    drop(socket);
    assert!(exporter.wait()?.success());
    Ok(())
}

#[test]
fn calls_behind_pending_waits_take_few_driver_calls_and_no_more_room_with_depth() -> Outcome {
    if is_child() {
        let (ctx, mut socket) = (Context::primary(0)?, socket_from_parent()?);
        let _ends = (CounterWriter::offer(&ctx, &socket)?, CounterReader::accept(&ctx, &socket)?);
        return Ok(socket.read(&mut [0]).map(drop)?);
    }
    let (sim, (socket, theirs)) = (sim(), UnixStream::pair()?);
    let mut peer = this_test().stdin(OwnedFd::from(theirs)).spawn()?;
    let ctx = Context::primary(0)?;
    let (reader, writer) =
        (CounterReader::accept(&ctx, &socket)?, CounterWriter::offer(&ctx, &socket)?);
    let (ours, other) = (Stream::non_blocking(&ctx)?, Stream::non_blocking(&ctx)?);
    // SAFETY: the stream is alive.
    let borrowed = unsafe { BorrowedStream::from_raw(&ctx, ours.as_raw()) };
    let (event, mut value) = (Event::new(&ctx)?, 0);
    // Another crate's stream is asked for its id.
    for (stream, expected) in [(ours.as_stream(), [3, 3, 2, 2, 2]), (borrowed, [4, 4, 3, 3, 2])] {
        // Other threads make calls now and then, so only the fewest of many rounds count.
        let mut fewest = [u64::MAX; 5];
        for _ in 0..100 {
            value += 1;
            let marker = stream.mark()?;
            let calls = [
                sim.counted("calls", || reader.stream_wait(stream, value, LONG).unwrap()),
                sim.counted("calls", || writer.signal(stream, value).unwrap()),
                sim.counted("calls", || stream.mark().unwrap()),
                sim.counted("calls", || event.record(stream).unwrap()),
                sim.counted("calls", || other.wait_event(&marker).unwrap()),
            ];
            fewest = std::array::from_fn(|index| fewest[index].min(calls[index]));
        }
        assert_eq!(fewest, expected);
    }
    let mut bytes_for_a_round = || {
        let before = heap::live_bytes();
        value += 1;
        reader.stream_wait(&ours, value, LONG).and(writer.signal(&ours, value)).unwrap();
        heap::live_bytes() - before
    };
    // A list of the 200 pending waits would take more than this.
    let mut bytes = [(); 21].map(|()| bytes_for_a_round());
    bytes.sort();
    assert!(bytes[10] < 1500, "{bytes:?}");
    drop(socket);
    assert!(peer.wait()?.success());
    for stream in [&ours, &other] {
        assert_fails(stream.mark()?.wait_timeout(LONG), ErrorKind::PeerGone, "ended at 0");
    }
    Ok(())
}
