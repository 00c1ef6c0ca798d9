//! Callbacks and kept values.

use crate::*;
use std::sync::{Arc, mpsc};

#[test]
fn a_callback_runs_once_after_the_work_and_may_call_the_driver() -> Outcome {
    let gpu = gpu();
    let ((gate, marker), (sender, calls), ctx) = (held(&gpu.a), mpsc::channel(), gpu.ctx.clone());
    marker
        .on_complete(move |result| sender.send(result.and(Event::new(&ctx).map(drop))).unwrap())?;
    drop(marker);
    assert!(calls.recv_timeout(SHORT).is_err());
    gate.open()?;
    calls.recv_timeout(LONG)??;
    assert!(calls.recv().is_err());
    Ok(())
}

#[test]
fn a_callback_that_panics_or_blocks_delays_no_future() -> Outcome {
    let gpu = gpu();
    let ((unblock, blocked), (sender, calls)) = (mpsc::channel::<()>(), mpsc::channel());
    let marker = gpu.a.mark()?;
    marker.on_complete(|_| panic!("a callback panics on purpose"))?;
    marker.on_complete(move |_| _ = blocked.recv())?;
    marker.on_complete(move |result| sender.send(result).unwrap())?;
    gpu.kernels.spin(&gpu.a, 4 * SHORT)?;
    block_on(gpu.a.mark()?)?;
    drop(unblock);
    Ok(calls.recv_timeout(LONG)??)
}

#[test]
fn a_kept_value_outlives_a_cancelled_future_and_its_marker() -> Outcome {
    let gpu = gpu();
    let ((gate, marker), buffer) = (held(&gpu.a), Arc::new(()));
    marker.keep_alive(buffer.clone())?;
    assert!(poll_once(&mut marker.into_future()).is_pending());
    assert!(is_stuck(&gpu.a));
    assert_eq!(Arc::strong_count(&buffer), 2);
    gate.open()?;
    eventually(|| Arc::strong_count(&buffer) == 1);
    Ok(())
}

#[test]
fn a_reusable_event_refuses_to_keep_a_value() -> Outcome {
    let gpu = gpu();
    assert_fails(Event::new(&gpu.ctx)?.keep_alive(()), ErrorKind::Unsupported, "stream.mark()");
    Ok(())
}

#[test]
fn a_protected_value_stays_in_place_until_its_work_has_run() -> Outcome {
    struct Buffer(mpsc::Sender<usize>);
    impl Drop for Buffer {
        fn drop(&mut self) {
            self.0.send(std::ptr::from_ref(self).addr()).unwrap();
        }
    }
    let gpu = gpu();
    let (gate, (sender, drops)) = (gpu.a.hold(LONG)?, mpsc::channel());
    let address = |buffer: &mut Buffer| Ok::<_, Error>(std::ptr::from_mut(buffer).addr());
    let (address, marker) = gpu.a.protect(Buffer(sender), address)?;
    assert!(poll_once(&mut marker.into_future()).is_pending());
    assert!(drops.recv_timeout(4 * SHORT).is_err());
    gate.open()?;
    assert_eq!(drops.recv_timeout(LONG)?, address);
    Ok(())
}

#[test]
fn a_protected_value_is_leaked_after_an_error_or_a_panic() -> Outcome {
    static DROPS: Mutex<u32> = Mutex::new(0);
    /// It has no size, so leaking it leaks no memory.
    struct Buffer;
    impl Drop for Buffer {
        fn drop(&mut self) {
            *DROPS.lock().unwrap() += 1;
        }
    }
    let gpu = gpu();
    let failed: Outcome<((), _)> = gpu.a.protect(Buffer, |_| Err("no launch".into()));
    assert_eq!(failed.unwrap_err().to_string(), "no launch");
    let panics = || gpu.a.protect(Buffer, |_| -> Outcome { panic!("on purpose") });
    assert!(std::panic::catch_unwind(panics).is_err());
    support::make_current(&gpu.ctx)?;
    Graph::capture(&gpu.a, || {
        let refused = gpu.a.protect(Buffer, |_| -> Result<(), Error> { unreachable!() });
        assert_fails(refused, ErrorKind::Capturing, "end the capture");
        Ok(())
    })?;
    let (sender, calls) = mpsc::channel();
    gpu.a.protect(sender, |_| Ok::<(), Error>(()))?;
    assert_eq!(calls.recv_timeout(LONG), Err::<(), _>(mpsc::RecvTimeoutError::Disconnected));
    assert_eq!(*DROPS.lock().unwrap(), 0);
    Ok(())
}
