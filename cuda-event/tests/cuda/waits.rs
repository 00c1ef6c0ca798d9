//! Blocking waits.

use crate::*;

const POLICIES: [WaitPolicy; 3] = [WaitPolicy::Adaptive, WaitPolicy::Spin, WaitPolicy::Sleep];

#[test]
fn a_timeout_never_ends_early_and_any_length_is_valid() -> Outcome {
    let gpu = gpu();
    for policy in POLICIES {
        gpu.a.set_wait_policy(policy)?;
        let ((gate, marker), began) = (held(&gpu.a), Instant::now());
        assert!(
            timed_out(marker.wait_timeout(Duration::ZERO))
                && timed_out(marker.wait_deadline(began))
        );
        assert!(timed_out(marker.wait_timeout(SHORT)));
        assert!(began.elapsed() >= SHORT);
        gate.open()?;
        marker.wait_timeout(Duration::MAX)?;
        marker.wait_timeout(Duration::ZERO)?;
        marker.wait_deadline(began)?;
    }
    Ok(())
}

#[test]
fn a_learned_length_never_reports_longer_work_as_done() -> Outcome {
    let gpu = gpu();
    let word = Word::new(&gpu.ctx)?;
    for round in 1..=40 {
        let length = Duration::from_millis(if round % 10 == 0 { 12 } else { 2 });
        gpu.kernels.store(&gpu.a, length, &word, round)?;
        let marker = gpu.a.mark()?;
        if round <= 20 { marker.wait() } else { block_on(marker) }?;
        assert_eq!(word.get(), round);
    }
    Ok(())
}

#[test]
fn lists_mix_markers_and_events() -> Outcome {
    let gpu = gpu();
    let ((gate, pending), event) = (held(&gpu.a), Event::new(&gpu.ctx)?);
    gpu.kernels.spin(&gpu.b, SHORT)?;
    event.record(&gpu.b)?;
    let list: [&dyn Completion; 2] = [&pending, &event];
    let brief = Wait::new().timeout(SHORT);
    assert_eq!(wait_any(list)?, 1);
    assert_eq!(block_on(wait_any_async(list))?, 1);
    assert!(timed_out(brief.all(list)) && timed_out(block_on(brief.all_async(list))));
    assert!(timed_out(brief.any([&pending])) && timed_out(block_on(brief.any_async([&pending]))));
    gate.open()?;
    wait_all(list)?;
    assert!(pending.is_complete()?);
    Ok(block_on(wait_all_async(list))?)
}

#[test]
fn a_failure_in_a_list_is_not_hidden_by_a_timeout() -> Outcome {
    let gpu = gpu();
    support::make_current(&gpu.ctx)?;
    let (side, captured) = (Stream::non_blocking(&gpu.ctx)?, Event::new(&gpu.ctx)?);
    let _graph = Graph::capture(&side, || captured.record(&side))?;
    let (_gate, pending) = held(&gpu.a);
    let list: [&dyn Completion; 2] = [&pending, &captured];
    let brief = Wait::new().timeout(SHORT);
    assert_fails(brief.all(list), ErrorKind::CapturedEvent, "capture");
    assert_fails(block_on(brief.all_async(list)), ErrorKind::CapturedEvent, "capture");
    Ok(())
}

#[test]
fn an_empty_list_is_done_for_all_and_an_error_for_any() -> Outcome {
    let none: [Marker; 0] = [];
    wait_all(&none)?;
    block_on(wait_all_async(&none))?;
    assert_fails(wait_any(&none), ErrorKind::EmptyList, "could never end");
    assert_fails(block_on(wait_any_async(&none)), ErrorKind::EmptyList, "could never end");
    Ok(())
}

#[test]
fn a_wait_restores_the_timer_slack() -> Outcome {
    let gpu = gpu();
    let (_gate, marker) = held(&gpu.a);
    // SAFETY: these requests take no pointer.
    let slack = || unsafe { libc::prctl(libc::PR_GET_TIMERSLACK) };
    // SAFETY: as above.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 77_000 as libc::c_ulong) };
    let before = slack();
    assert!(timed_out(marker.wait_timeout(SHORT)));
    assert_eq!(slack(), before);
    Ok(())
}

#[test]
fn many_threads_each_see_their_own_work_end() -> Outcome {
    let gpu = gpu();
    let words: Vec<_> = (0..24).map(|_| Word::new(&gpu.ctx).unwrap()).collect();
    let (ctx, kernels) = (&gpu.ctx, gpu.kernels);
    let steps = |word: &Word| -> Result<(), Error> {
        let (stream, event) = (Stream::non_blocking(ctx)?, Event::new(ctx)?);
        for step in 1..=12 {
            kernels.store(&stream, SHORT, word, step)?;
            event.record(&stream)?;
            let marker = stream.mark()?;
            let list: [&dyn Completion; 2] = [&marker, &event];
            wait_any(&list[step as usize % 2..][..1 + usize::from(step % 4 == 0)])?;
            assert_eq!(word.get(), step);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        words.iter().for_each(|word| _ = scope.spawn(|| steps(word).unwrap()))
    });
    Ok(())
}

#[test]
fn every_trait_works_through_the_same_pointers() -> Outcome {
    fn check(stream: impl AsStream, work: impl Completion + Dependency) -> Outcome {
        stream.wait_event(&work)?;
        work.wait_timeout(LONG)?;
        stream.time(|| ())?.1.wait_timeout(LONG)?;
        Ok(())
    }
    let gpu = gpu();
    let (mut stream, mut marker) = (gpu.a.as_stream(), gpu.b.mark()?);
    check(&gpu.a, &marker)?;
    let (stream_ref, marker_ref) = (&mut stream, &mut marker);
    check(stream_ref, marker_ref)?;
    check(Box::new(stream), Box::new(marker.clone()))?;
    check(std::rc::Rc::new(stream), std::rc::Rc::new(marker.clone()))?;
    check(std::sync::Arc::new(stream), std::sync::Arc::new(marker))
}

#[test]
fn a_key_that_lies_never_reports_work_as_done() -> Outcome {
    let gpu = gpu();
    let word = Word::new(&gpu.ctx)?;
    for round in 1..=48 {
        let (key, honest) = (round % 3, round % 8 != 0);
        let length = Duration::from_millis(if honest { 1 + u64::from(key) } else { 10 });
        let launch = |_: &mut ()| gpu.kernels.store(&gpu.a, length, &word, round);
        let marker = match round % 2 {
            0 => launch(&mut ()).and_then(|()| gpu.a.mark_keyed(key))?,
            _ => gpu.a.protect_keyed(key, (), launch)?.1.marker().clone(),
        };
        if round <= 24 { marker.wait() } else { block_on(marker) }?;
        assert_eq!(word.get(), round);
    }
    Ok(())
}

#[test]
fn a_blocking_wait_can_be_interrupted_even_among_many() -> Outcome {
    let gpu = gpu();
    let (gate, marker) = held(&gpu.a);
    let stopping = Wait::new().interrupt_if(|| true);
    let interrupted = |outcome| assert_fails(outcome, ErrorKind::Interrupted, "interrupted");
    interrupted(stopping.one(&marker));
    interrupted(stopping.all(vec![&marker; 10_000]));
    interrupted(stopping.any([&marker]).map(drop));
    assert!(timed_out(Wait::new().interrupt_if(|| false).timeout(20 * SHORT).one(&marker)));
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| announced().one(&marker).unwrap());
        }
        until_waiting(12);
        interrupted(stopping.one(&marker));
        Ok(gate.open()?)
    })
}
