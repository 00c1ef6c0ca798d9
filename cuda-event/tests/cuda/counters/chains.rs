//! Signals behind a broken wait.

use super::{Writer, obey, socket_from_parent};
use crate::*;
use std::io::{Read, Write};

#[test]
fn a_signal_behind_an_expired_gate_ends_the_counter_at_the_one_before() -> Outcome {
    if is_child() {
        return obey();
    }
    let gpu = gpu();
    let (mut writer, reader) = Writer::with_reader(&gpu.ctx)?;
    let came = reader.stream_wait(&gpu.a, 2, LONG)?;
    writer.tell(&["signal 1", "hold-briefly"])?;
    // The signal is queued or refused, by whether it beats the limit.
    writer.ask("signal 3")?;
    assert!(ran_on(&gpu.a, ErrorKind::PeerGone));
    assert_fails(came.wait(), ErrorKind::PeerGone, "behind a broken wait");
    assert_eq!(writer.ask("signal-elsewhere 4")?, "GateExpired");
    Ok(reader.reaching(1).wait()?)
}

/// Passes the parent's first two values back to it, and looks at no result.
fn relay() -> Outcome {
    let (gpu, mut socket) = (gpu(), socket_from_parent()?);
    let output = CounterWriter::offer(&gpu.ctx, &socket)?;
    let input = CounterReader::accept(&gpu.ctx, &socket)?;
    for value in 1..=2 {
        input.stream_wait(&gpu.a, value, LONG)?;
        output.signal(&gpu.a, value)?;
    }
    writeln!(socket, "done")?;
    Ok(socket.read_to_end(&mut Vec::new()).map(drop)?)
}

#[test]
fn a_break_travels_down_a_chain_whose_signals_were_already_queued() -> Outcome {
    if is_child() {
        return relay();
    }
    let gpu = gpu();
    let (mut relay, from_relay) = Writer::with_reader(&gpu.ctx)?;
    let to_relay = CounterWriter::offer(&gpu.ctx, relay.socket.get_ref())?;
    relay.tell(&["say when all is queued"])?;
    to_relay.signal(&gpu.a, 1)?;
    from_relay.reaching(1).wait_timeout(LONG)?;
    let _gate = gpu.a.hold(20 * SHORT)?;
    // The signal is queued or refused, by whether it beats the limit.
    let _ = to_relay.signal(&gpu.a, 2);
    assert!(ran_on(&gpu.a, ErrorKind::GateExpired));
    let second = from_relay.reaching(2).wait_timeout(LONG);
    assert_fails(
        second,
        ErrorKind::PeerGone,
        "behind a broken wait, so the counter has ended at 1",
    );
    Ok(())
}
