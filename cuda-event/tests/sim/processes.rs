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
