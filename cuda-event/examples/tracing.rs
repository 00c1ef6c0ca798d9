//! Gives each finished span to `tracing`.
//!
//! A span of `tracing` takes its times from the host as it happens, and the device's are known only
//! afterwards. So each becomes an event, with its times as fields.

mod support;

use cuda_event::{Completion, Context, Error, Profiler, Span, Stream};
use std::time::Duration;

fn emit(span: &Span) {
    // As a field, a name is escaped. In the message, it would not be.
    tracing::info!(
        name = span.name(),
        track = span.track(),
        id = span.id(),
        parent = span.parent(),
        start = ?span.start(),
        duration = ?span.duration(),
        args = ?span.args().collect::<Vec<_>>(),
    );
}

fn main() -> Result<(), Error> {
    tracing_subscriber::fmt().init();
    let profiler = Profiler::new();
    let _hook = profiler.on_spans(|spans| spans.iter().for_each(emit))?;

    let context = Context::primary(0)?;
    let kernels = support::Kernels::load(&context)?;
    let track = profiler.track("compute", Stream::new(&context)?)?;
    for batch in [1, 8] {
        let mut step = track.scope("step")?;
        step.arg("batch", batch);
        for name in ["attention", "feed forward"] {
            let _layer = track.scope(name)?;
            kernels.spin(track.timeline(), batch * Duration::from_micros(100))?;
        }
        step.end()?.wait()?;
    }
    Ok(())
}
