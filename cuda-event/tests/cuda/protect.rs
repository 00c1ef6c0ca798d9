//! Values that are kept for the device.

use crate::*;
use std::sync::{Arc, mpsc};

fn queue_nothing<V>(_: &mut V) -> Result<(), Error> {
    Ok(())
}

#[test]
fn a_kept_value_outlives_the_work_before_it() -> Outcome {
    let gpu = gpu();
    let (gate, buffer) = (gpu.a.hold(LONG)?, Arc::new(()));
    gpu.a.keep_alive(buffer.clone())?;
    assert!(is_stuck(&gpu.a));
    assert_eq!(Arc::strong_count(&buffer), 2);
    gate.open()?;
    eventually(|| Arc::strong_count(&buffer) == 1);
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
    let cancellations: [fn(Protected<Buffer>); 3] = [
        drop,
        |work| assert!(poll_once(&mut work.into_future()).is_pending()),
        |work| assert!(poll_once(&mut Box::pin(work.take())).is_pending()),
    ];
    for cancel in cancellations {
        let (gate, (sender, drops)) = (gpu.a.hold(LONG)?, mpsc::channel());
        let address = |buffer: &mut Buffer| Ok::<_, Error>(std::ptr::from_mut(buffer).addr());
        let (address, work) = gpu.a.protect(Buffer(sender), address)?;
        cancel(work);
        assert!(drops.recv_timeout(4 * SHORT).is_err());
        gate.open()?;
        assert_eq!(drops.recv_timeout(LONG)?, address);
    }
    Ok(())
}

#[test]
fn a_protected_value_can_be_taken_back_after_its_work() -> Outcome {
    let gpu = gpu();
    let mut word = Word::new(&gpu.ctx)?;
    for round in 1..=20 {
        let store = |word: &mut Word| gpu.kernels.store(&gpu.a, SHORT / 5, word, round);
        let ((), work) = gpu.a.protect(word, store)?;
        word = if round % 2 == 0 { work.wait_take() } else { block_on(work.take()) }?;
        assert_eq!(word.get(), round);
    }
    let ((), work) = gpu.a.protect(Arc::new(7), queue_nothing)?;
    block_on(&work)?;
    assert_eq!(Arc::try_unwrap(work.wait_take()?), Ok(7));
    Ok(())
}

#[test]
fn protected_work_is_waited_for_like_a_marker_from_any_thread() -> Outcome {
    fn is_shareable(_: &(impl Send + Sync)) {}
    let gpu = gpu();
    let gate = gpu.a.hold(LONG)?;
    let ((), work) = gpu.a.protect(std::cell::Cell::new(7), queue_nothing)?;
    is_shareable(&work);
    gpu.b.wait_event(&work)?;
    assert!(is_stuck(&gpu.b) && timed_out(work.wait_timeout(SHORT)));
    gate.open()?;
    assert!(is_free(&gpu.b) && work.is_complete()?);
    let taking = work.take();
    assert_eq!(std::thread::spawn(|| block_on(taking)).join().unwrap()?.get(), 7);
    Ok(())
}

#[test]
fn after_an_error_or_a_panic_the_value_is_dropped_behind_the_work() -> Outcome {
    let gpu = gpu();
    let (gate, permit) = (gpu.a.hold(LONG)?, Arc::new(()));
    let failed: Outcome<((), _)> = gpu.a.protect(permit.clone(), |_| Err("no launch".into()));
    assert_eq!(failed.unwrap_err().to_string(), "no launch");
    let panics = || gpu.a.protect(permit.clone(), |_| -> Outcome { panic!("on purpose") });
    assert!(std::panic::catch_unwind(panics).is_err());
    assert!(is_stuck(&gpu.a));
    assert_eq!(Arc::strong_count(&permit), 3);
    gate.open()?;
    eventually(|| Arc::strong_count(&permit) == 1);
    Ok(())
}

/// Frees device memory when it is dropped, and then says so.
struct FreesMemory(Context, sys::CUdeviceptr, mpsc::Sender<Result<(), Error>>);

impl FreesMemory {
    fn new(ctx: &Context) -> Outcome<(Self, mpsc::Receiver<Result<(), Error>>)> {
        let (mut memory, (sender, freed)) = (0, mpsc::channel());
        // SAFETY: the pointer is to a local.
        support::inside(ctx, || unsafe { cuda!(cuMemAlloc(&mut memory, 8)) })?;
        Ok((Self(ctx.clone(), memory, sender), freed))
    }
}

impl Drop for FreesMemory {
    fn drop(&mut self) {
        // SAFETY: the memory is freed once.
        _ = self.2.send(support::inside(&self.0, || unsafe { cuda!(cuMemFree(self.1)) }));
    }
}

#[test]
fn dropping_a_value_harms_no_capture() -> Outcome {
    let gpu = gpu();
    support::make_current(&gpu.ctx)?;
    let (kept, kept_was_freed) = FreesMemory::new(&gpu.ctx)?;
    let (refused, refused_was_freed) = FreesMemory::new(&gpu.ctx)?;
    Graph::capture(&gpu.a, || {
        gpu.b.keep_alive(kept)?;
        kept_was_freed.recv_timeout(LONG).unwrap()?;
        let refusal = gpu.a.protect(refused, |_| -> Result<(), Error> { unreachable!() });
        assert_fails(refusal, ErrorKind::Capturing, "end the capture");
        refused_was_freed.try_recv().unwrap()
    })?;
    Ok(())
}

#[test]
fn a_capturing_stream_hands_the_value_back() -> Outcome {
    let gpu = gpu();
    support::make_current(&gpu.ctx)?;
    Graph::capture(&gpu.a, || {
        let error = gpu.a.keep_alive(vec![7u8]).unwrap_err();
        assert!(error.take_value::<String>().is_none());
        assert_eq!(error.take_value(), Some(Box::new(vec![7u8])));
        assert!(error.take_value::<Vec<u8>>().is_none());
        assert_fails(Err::<(), _>(error), ErrorKind::Capturing, "take_value");
        Ok(())
    })?;
    Ok(())
}

#[test]
fn an_error_never_drops_a_value_that_the_device_may_be_using() -> Outcome {
    /// It has no size, so the test leaks no memory.
    struct NeverDropped;
    impl Drop for NeverDropped {
        fn drop(&mut self) {
            unreachable!("earlier work may still be using it");
        }
    }
    let gpu = gpu();
    support::make_current(&gpu.ctx)?;
    Graph::capture(&gpu.a, || {
        assert_fails(gpu.a.keep_alive(NeverDropped), ErrorKind::Capturing, "still be using");
        Ok(())
    })?;
    Ok(())
}
