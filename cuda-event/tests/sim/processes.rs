//! Two processes, where a GPU would hide the outcome or take too long.

use crate::*;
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
