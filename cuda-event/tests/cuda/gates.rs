//! Holding a stream.

use crate::*;

#[test]
fn a_gate_holds_only_its_stream_and_opens_on_drop() -> Outcome {
    let gpu = gpu();
    let gate = gpu.a.hold(Duration::MAX)?;
    assert!(is_stuck(&gpu.a) && is_free(&gpu.b) && !gate.has_expired());
    drop(gate);
    assert!(is_free(&gpu.a));
    Ok(())
}

#[test]
fn a_gate_that_is_left_alone_expires_and_says_so() -> Outcome {
    let gpu = gpu();
    for limit in [Duration::ZERO, SHORT] {
        let gate = gpu.a.hold(limit)?;
        assert!(ran_on(&gpu.a, ErrorKind::GateExpired) && gate.has_expired());
        assert_fails(gate.open(), ErrorKind::GateExpired, "longer limit");
    }
    Ok(())
}

#[test]
fn an_opened_gate_never_expires() -> Outcome {
    let gpu = gpu();
    let gate = gpu.a.hold(40 * SHORT)?;
    let opened = gate.open().is_ok();
    let _later = gpu.b.hold(41 * SHORT)?;
    assert!(ran_on(&gpu.b, ErrorKind::GateExpired));
    assert_eq!(ran_on(&gpu.a, ErrorKind::GateExpired), !opened);
    assert_eq!((gate.open().is_ok(), gate.has_expired()), (opened, !opened));
    Ok(())
}

#[test]
fn the_limit_frees_a_thread_that_blocks_behind_its_own_gate() -> Outcome {
    let gpu = gpu();
    let gate = gpu.a.hold(20 * SHORT)?;
    (0..3000).try_for_each(|_| gpu.kernels.spin(&gpu.a, Duration::ZERO))?;
    assert!(gate.has_expired() && ran_on(&gpu.a, ErrorKind::GateExpired));
    Ok(())
}

#[test]
fn reusing_words_neither_opens_a_closed_gate_nor_closes_an_open_one() -> Outcome {
    let gpu = gpu();
    let outer = gpu.a.hold(LONG)?;
    gpu.a.hold(LONG)?.open()?;
    for _ in 0..9000 {
        gpu.b.hold(LONG)?.open()?;
    }
    let (_gate, marker) = held(&gpu.b);
    assert!(is_stuck(&gpu.a));
    outer.open()?;
    assert!(is_free(&gpu.a) && !marker.is_complete()?);
    Ok(())
}

#[test]
fn too_many_gates_are_refused() -> Outcome {
    isolated(&[], || {
        let gpu = gpu();
        let opened = || gpu.a.hold(LONG).and_then(|gate| gate.open().map(|()| gate));
        let gates: Vec<Gate> = (0..4096).map(|_| opened().unwrap()).collect();
        assert_fails(opened(), ErrorKind::LimitReached, "4096 gates");
        drop(gates);
        assert!(is_free(&gpu.a) && opened().is_ok());
        Ok(())
    })
}
