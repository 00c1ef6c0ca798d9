//! A counter between two real processes. The child is always the writer.

use crate::*;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;

mod chains;
mod faulty_peers;

/// A child that obeys one command a line, on the socket that carried the handshake.
struct Writer {
    child: Child,
    socket: BufReader<UnixStream>,
}

impl Writer {
    fn start() -> Outcome<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(3 * LONG))?;
        let child = this_test().stdin(OwnedFd::from(theirs)).spawn()?;
        Ok(Self { child, socket: BufReader::new(ours) })
    }

    fn with_reader(ctx: &Context) -> Outcome<(Self, CounterReader)> {
        let writer = Self::start()?;
        let reader = CounterReader::accept(ctx, writer.socket.get_ref())?;
        Ok((writer, reader))
    }

    fn ask(&mut self, command: &str) -> Outcome<String> {
        writeln!(self.socket.get_ref(), "{command}")?;
        let mut answer = String::new();
        self.socket.read_line(&mut answer)?;
        Ok(answer.trim().into())
    }

    fn tell(&mut self, commands: &[&str]) -> Outcome {
        for command in commands {
            assert_eq!(self.ask(command)?, "done", "{command}");
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

fn socket_from_parent() -> Outcome<UnixStream> {
    Ok(std::io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn obey() -> Outcome {
    let (gpu, socket) = (gpu(), socket_from_parent()?);
    let (mut writer, mut gate) = (Some(CounterWriter::offer(&gpu.ctx, &socket)?), None);
    let other = Stream::non_blocking(&gpu.ctx)?;
    for line in BufReader::new(&socket).lines() {
        let line = line?;
        let (command, value) = line.split_once(' ').unwrap_or((&line, "0"));
        let signal = |stream| writer.as_ref().unwrap().signal(stream, value.parse().unwrap());
        let outcome = match command {
            "signal" => signal(&gpu.a),
            "signal-elsewhere" => signal(&other),
            "signal-captured" => Graph::capture(&gpu.a, || signal(&gpu.a)).map(drop),
            "finish" => gpu.a.mark()?.wait(),
            "hold" => gpu.a.hold(LONG).map(|closed| gate = Some(closed)),
            "hold-briefly" => gpu.a.hold(20 * SHORT).map(|closed| gate = Some(closed)),
            "fault" => gpu.kernels.fault(&gpu.a),
            "work" => gpu.kernels.spin(&gpu.a, 40 * SHORT),
            "exit" => std::process::exit(0),
            "open" => gate.take().unwrap().open(),
            "drop" => {
                writer = None;
                Ok(())
            }
            _ => leave_a_forked_child(),
        };
        writeln!(
            &socket,
            "{}",
            outcome.map_or_else(|it| format!("{:?}", it.kind()), |()| "done".into())
        )?;
    }
    Ok(())
}

/// The child keeps copies of all our files until the test closes its socket.
fn leave_a_forked_child() -> Result<(), Error> {
    // SAFETY: the child makes only calls that are safe after a fork.
    unsafe {
        if libc::fork() == 0 {
            libc::close(1);
            libc::close(2);
            libc::read(0, [0u8].as_mut_ptr().cast(), 1);
            libc::_exit(0);
        }
    }
    Ok(())
}

#[test]
fn waits_on_the_host_and_the_device_may_come_before_their_signal() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    assert!(reader.reaching(0).is_complete()?);
    let came = reader.stream_wait(&gpu.a, 7, LONG)?;
    writer.tell(&["signal 6", "hold", "signal 8"])?;
    block_on(reader.reaching(6))?;
    assert!(timed_out(came.wait_timeout(SHORT)) && is_stuck(&gpu.a));
    writer.tell(&["open"])?;
    block_on(&came)?;
    assert!(is_free(&gpu.a) && !reader.reaching(9).is_complete()?);
    assert!(reader.stream_wait(&gpu.a, 8, Duration::ZERO)?.is_complete()? && is_free(&gpu.a));
    Ok(())
}

#[test]
fn a_signal_from_another_stream_does_not_overtake_the_last() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    writer.tell(&["hold", "signal 1", "signal-elsewhere 2"])?;
    assert!(timed_out(reader.reaching(1).wait_timeout(10 * SHORT)));
    writer.tell(&["open"])?;
    Ok(reader.reaching(2).wait_timeout(LONG)?)
}

#[test]
fn misuse_is_refused_and_leaves_the_counter_usable() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    writer.tell(&["signal 5"])?;
    for value in [0, 4, 5, u64::MAX] {
        assert_eq!(writer.ask(&format!("signal {value}"))?, "InvalidArgument");
    }
    assert_eq!(writer.ask("signal-captured 6")?, "Capturing");
    assert_fails(reader.reaching(u64::MAX).wait(), ErrorKind::InvalidArgument, "at most");
    assert_fails(reader.stream_wait(&gpu.a, 1 << 63, LONG), ErrorKind::InvalidArgument, "at most");
    support::make_current(&gpu.ctx)?;
    Graph::capture(&gpu.a, || {
        assert_fails(reader.stream_wait(&gpu.a, 6, LONG), ErrorKind::Capturing, "captured");
        Ok(())
    })?;
    with_second_context(|other| {
        let refused = reader.stream_wait(Stream::new(other)?, 6, LONG);
        assert_fails(refused, ErrorKind::WrongContext, "another context");
        Ok(())
    })?;
    writer.tell(&["signal 6"])?;
    Ok(reader.reaching(6).wait_timeout(LONG)?)
}

#[test]
fn the_child_of_a_fork_is_refused_and_leaves_the_counter_alone() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    let first = reader.reaching(1);
    assert!(holds_after_fork(|| first.wait().is_err_and(|it| it.kind() == ErrorKind::Forked)));
    writer.tell(&["signal 1"])?;
    Ok(first.wait_timeout(LONG)?)
}

#[test]
fn a_killed_writer_ends_every_wait_even_if_its_forked_child_lives() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    writer.tell(&["signal 1", "finish", "hold", "signal 2", "fork"])?;
    let came = reader.stream_wait(&gpu.a, 2, Duration::MAX)?;
    let _keeps_the_forked_child = writer.socket.get_ref().try_clone()?;
    drop(writer);
    // Nothing asks the counter here, so it frees the stream by itself.
    assert_fails(gpu.a.mark()?.wait_timeout(LONG), ErrorKind::PeerGone, "exited");
    gpu.a.clear_broken_waits()?;
    assert_fails(came.wait(), ErrorKind::PeerGone, "ended at 1");
    assert_fails(block_on(reader.reaching(3)), ErrorKind::PeerGone, "exited");
    assert_fails(reader.stream_wait(&gpu.a, 2, LONG), ErrorKind::PeerGone, "exited");
    assert!(ran_on(&gpu.a, ErrorKind::PeerGone));
    Ok(reader.reaching(1).wait()?)
}

#[test]
fn a_fault_ends_the_counter_although_its_writer_lives_and_makes_no_call() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    writer.tell(&["signal 1", "finish", "fault"])?;
    assert_fails(reader.reaching(2).wait_timeout(LONG), ErrorKind::PeerGone, "faulted");
    assert_eq!(writer.ask("signal 2")?, "DeviceFault");
    Ok(reader.reaching(1).wait()?)
}

#[test]
fn an_exit_waits_for_queued_signals_even_of_a_dropped_writer() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    for commands in [&["work", "signal 1"][..], &["work", "signal 1", "drop"]] {
        let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
        writer.tell(commands)?;
        writer.ask("exit")?;
        assert_fails(reader.reaching(2).wait_timeout(LONG), ErrorKind::PeerGone, "ended at 1");
        assert!(writer.child.wait()?.success());
    }
    Ok(())
}

#[test]
fn a_dropped_writers_queued_signals_still_come() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    writer.tell(&["hold", "signal 1", "drop"])?;
    assert!(timed_out(reader.reaching(1).wait_timeout(4 * SHORT)));
    writer.tell(&["open"])?;
    assert_fails(reader.reaching(2).wait_timeout(LONG), ErrorKind::PeerGone, "dropped");
    Ok(reader.reaching(1).wait()?)
}

#[test]
fn a_limit_ends_the_counter_for_good_and_a_late_signal_holds_no_stream() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    writer.tell(&["signal 1", "finish", "hold", "signal 2"])?;
    // This stream comes to its wait only after the late signal has overwritten the first release.
    let (gate, _pending) = held(&gpu.b);
    let behind = reader.stream_wait(&gpu.b, 9, LONG)?;
    let (began, came) = (Instant::now(), reader.stream_wait(&gpu.a, 2, 10 * SHORT)?);
    assert_fails(came.wait(), ErrorKind::GateExpired, "wait for 2");
    assert!(began.elapsed() >= 10 * SHORT);
    writer.tell(&["open", "finish"])?;
    gate.open()?;
    assert!(ran_on(&gpu.a, ErrorKind::GateExpired) && ran_on(&gpu.b, ErrorKind::GateExpired));
    for wait in [came, behind, reader.reaching(2)] {
        assert_fails(wait.wait(), ErrorKind::GateExpired, "ended at 1");
    }
    assert_eq!(writer.ask("signal 3")?, "PeerGone");
    Ok(reader.reaching(1).wait()?)
}

#[test]
fn a_dropped_readers_stream_still_waits_and_then_the_writer_is_told() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    drop((reader.stream_wait(&gpu.a, 1, LONG)?, reader));
    assert!(is_stuck(&gpu.a));
    writer.tell(&["signal 1"])?;
    assert!(is_free(&gpu.a));
    let mut values = 2..;
    eventually(|| writer.ask(&format!("signal {}", values.next().unwrap())).unwrap() == "PeerGone");
    writer.tell(&["finish"])
}

#[test]
fn both_ends_in_one_process_are_refused() -> Outcome {
    let (gpu, (ours, theirs)) = (gpu(), UnixStream::pair()?);
    let ctx = &gpu.ctx;
    std::thread::scope(|scope| {
        let offer = scope.spawn(|| CounterWriter::offer(ctx, &ours));
        assert_fails(CounterReader::accept(ctx, &theirs), ErrorKind::OwnHandle, "use a marker");
        assert_fails(offer.join().unwrap(), ErrorKind::PeerGone, "refused");
    });
    Ok(())
}
