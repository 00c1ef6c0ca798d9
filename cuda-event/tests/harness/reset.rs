//! Drops after a device reset. A GPU shows that they do not crash, and the simulated driver that
//! they use no dead handle.

use super::{LONG, Outcome, eventually};
use cuda_event::{Completion, Context, Error, Event, Stream, StreamExt, check_driver, sys};
use std::sync::Arc;

/// Resets device 0, so it needs a process of its own.
pub fn drop_everything_afterwards() -> Outcome {
    for restarts_first in [false, true] {
        let (ctx, kept) = (Context::primary(0)?, Arc::new(()));
        let (stream, event, awaited) = (Stream::new(&ctx)?, Event::new(&ctx)?, Event::new(&ctx)?);
        let gate = stream.hold(LONG)?;
        gate.open()?;
        event.record(&stream).and(awaited.record(&stream))?;
        // They are more than the pool takes back.
        let markers = (0..600).map(|_| stream.mark()).collect::<Result<Vec<_>, _>>()?;
        let ((), work) = stream.protect(kept.clone(), |_| Ok::<_, Error>(()))?;
        let future = awaited.into_future();
        stream.mark()?.wait()?;
        // SAFETY: nothing that was made above is used again.
        check_driver("cuDevicePrimaryCtxReset", unsafe { sys::cuDevicePrimaryCtxReset(0) })?;
        let _restarted = restarts_first.then(|| Context::primary(0)).transpose()?;
        drop((stream, event, future, gate, markers, work, ctx));
        eventually(|| Arc::strong_count(&kept) == 1);
        Stream::new(&Context::primary(0)?)?.mark()?.wait()?;
    }
    Ok(())
}
