//! Timing on a driver that misbehaves.

use crate::*;

#[test]
fn a_time_that_is_no_number_is_an_error() -> Outcome {
    let sim = sim();
    let stream = Stream::new(&Context::primary(0)?)?;
    let (event, marker) = (Event::new(stream.context())?, stream.mark_timed()?);
    event.record(&stream)?;
    event.wait()?;
    for time in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        let _wrong = sim.set("elapsed bits", time.to_bits());
        assert_fails(event.elapsed_since(&event), ErrorKind::BadTimestamp, "on the host");
        assert_fails(event.elapsed_ms_since(&event), ErrorKind::BadTimestamp, &time.to_string());
        assert_fails(marker.elapsed_since(&marker), ErrorKind::BadTimestamp, "on the host");
    }
    Ok(())
}
