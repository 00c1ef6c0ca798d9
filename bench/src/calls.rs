//! What single calls cost.

use crate::gpu::{Gpu, Result};
use crate::measure::{each, guarded, interleaved, median, near_raw, note, verdict};
use cuda_event::{Completion, Event, EventFlags, Stream, StreamExt, sys};
use cudarc::driver::sys::CUevent_flags as CudarcFlags;
use cust::event::EventFlags as CustFlags;
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::Barrier;
use std::time::Duration;
use support::cuda;

const ROUNDS: usize = 101;
const CALLS: u32 = 500;
const LIBRARIES: [usize; 6] = [0, 1, 2, 3, 4, 5];

/// One stream of each library.
struct Streams {
    ours: Stream,
    event: Event,
    cudarc: std::sync::Arc<cudarc::driver::CudaStream>,
    cust: cust::stream::Stream,
    cuda_core: std::sync::Arc<cuda_core::Stream>,
}

impl Streams {
    fn new(gpu: &Gpu) -> Result<Self> {
        support::make_current(&gpu.ctx)?;
        Ok(Self {
            ours: Stream::non_blocking(&gpu.ctx)?,
            event: Event::with_flags(&gpu.ctx, EventFlags::DISABLE_TIMING)?,
            cudarc: gpu.cudarc.new_stream()?,
            cust: cust::stream::Stream::new(cust::stream::StreamFlags::NON_BLOCKING, None)?,
            cuda_core: gpu.cuda_core.new_stream()?,
        })
    }

    /// One point in a stream, made and dropped in each library's cheapest way. After the four
    /// come ours on cudarc's stream, and a bare record, which no way can beat.
    fn point(&self, library: usize, calls: u32) -> f64 {
        match library {
            0 => each(calls, || self.ours.mark().unwrap()),
            1 => each(calls, || self.cudarc.record_event(None).unwrap()),
            2 => each(calls, || {
                cust::event::Event::new(CustFlags::DISABLE_TIMING)
                    .unwrap()
                    .record(&self.cust)
                    .unwrap()
            }),
            3 => each(calls, || self.cuda_core.record_event(None).unwrap()),
            4 => each(calls, || self.cudarc.mark().unwrap()),
            _ => each(calls, || self.event.record(&self.ours).unwrap()),
        }
    }
}

fn drain() {
    // SAFETY: it takes no argument.
    unsafe { cuda!(cuCtxSynchronize()) }.unwrap();
}

pub fn run(gpu: &Gpu) -> Result {
    let streams = Streams::new(gpu)?;
    for flags in [EventFlags::DISABLE_TIMING, EventFlags::DEFAULT] {
        event_operations(gpu, &streams, flags)?;
    }
    let alone = LIBRARIES.map(|library| {
        let streams = &streams;
        move || streams.point(library, CALLS)
    });
    let alone = interleaved(ROUNDS, drain, alone.each_ref().map(|run| run as _));
    let together @ [.., contended_record] = on_eight_threads(gpu);
    // Eight threads queue for the driver's lock to record, whichever library they use.
    for (threads, [own_limit, foreign_limit], times, shared) in [
        ("1 thread", [0.6, 0.7], alone, 0.0),
        ("8 threads, beyond a bare record", [0.2, 0.3], together, contended_record),
    ] {
        let [ours, cudarc, cust, core, foreign, record] = times;
        let share = |ours: f64, peer: f64| (ours - shared) / (peer - shared).max(1.0);
        let ratio = share(ours, cudarc.min(cust).min(core));
        verdict(
            ratio <= own_limit,
            format!("mark + drop, on {threads}: at most {own_limit} of the fastest peer"),
            format!("{ours:.0} ns ({ratio:.2})"),
            format!(
                "cudarc {cudarc:.0}, cust {cust:.0}, cuda-core {core:.0}; a bare record {record:.0}"
            ),
        );
        let ratio = share(foreign, cudarc);
        verdict(
            ratio <= foreign_limit,
            format!("the same on cudarc's streams: at most {foreign_limit} of cudarc"),
            format!("{foreign:.0} ns ({ratio:.2})"),
            format!("cudarc {cudarc:.0}"),
        );
    }
    let per_thread = gpu.cudarc.per_thread_stream();
    let [ours, cudarc] = interleaved(
        ROUNDS,
        drain,
        [&|| each(CALLS, || gpu.ctx.per_thread_stream().mark().unwrap()), &|| {
            each(CALLS, || per_thread.record_event(None).unwrap())
        }],
    );
    note("mark + drop on the per-thread stream", format!("{ours:.0} ns; cudarc {cudarc:.0}"));

    let (stream, context) = (streams.cudarc.cu_stream().cast(), gpu.ctx.as_raw());
    // SAFETY: the handles are alive, and the pointers are to temporaries.
    let ids = || unsafe { (sys::cuStreamGetId(stream, &mut 0), sys::cuCtxGetId(context, &mut 0)) };
    let [ids, count] =
        interleaved(ROUNDS, drain, [&|| each(CALLS, ids), &|| each(CALLS, || gpu.ctx.clone())]);
    note("asking the driver for a stream's and a context's identity", format!("{ids:.0} ns"));
    note("counting a reference to the context, up and down", format!("{count:.1} ns"));

    // The 128 markers after a wait also read the clock.
    let wait = || {
        gpu.kernels.spin(&streams.ours, Duration::from_micros(20)).unwrap();
        streams.ours.mark().unwrap().wait().unwrap();
        drain();
    };
    let [clocked, cust] =
        interleaved(ROUNDS, wait, [&|| streams.point(0, 128), &|| streams.point(2, 128)]);
    note(
        "mark + drop just after a wait",
        format!("{clocked:.0} ns ({:.2} of cust)", clocked / cust),
    );

    let marker = streams.ours.mark()?;
    marker.wait()?;
    let [known] = interleaved(
        ROUNDS,
        || (),
        [&|| each(100_000, || black_box(&marker).is_complete().unwrap())],
    );
    verdict(known <= 5.0, "asking a complete marker: at most 5 ns", format!("{known:.1} ns"), "");
    Ok(())
}

fn on_eight_threads(gpu: &Gpu) -> [f64; 6] {
    let barrier = Barrier::new(8);
    let worker = || {
        let streams = Streams::new(gpu).unwrap();
        let runs = LIBRARIES.map(|library| {
            let streams = &streams;
            move || streams.point(library, 2 * CALLS)
        });
        interleaved(11, || _ = barrier.wait(), runs.each_ref().map(|run| run as _))
    };
    let results = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(worker)).map(|thread| thread.join().unwrap())
    });
    LIBRARIES.map(|library| median(&results.map(|result| result[library])))
}

/// An event also counts a reference to its context, which keeps that alive.
fn counted(what: &str, ours: f64, raw: f64, peers: String) {
    let (target, baseline) =
        (format!("{what}: within 25 ns of raw"), format!("raw {raw:.1}; {peers}"));
    verdict(ours <= raw + 25.0, target, format!("{ours:.1} ns"), baseline);
}

fn event_operations(gpu: &Gpu, streams: &Streams, flags: EventFlags) -> Result {
    let timed = flags != EventFlags::DISABLE_TIMING;
    let cudarc_flags = Some(if timed {
        CudarcFlags::CU_EVENT_DEFAULT
    } else {
        CudarcFlags::CU_EVENT_DISABLE_TIMING
    });
    let new_ours = || Event::with_flags(&gpu.ctx, flags).unwrap();
    let new_cudarc = || gpu.cudarc.new_event(cudarc_flags).unwrap();
    let new_cust = || cust::event::Event::new(CustFlags::from_bits_truncate(flags.bits())).unwrap();
    let new_core = || gpu.cuda_core.new_event_with_flags(Some(flags.bits())).unwrap();
    let (ours, cudarc, cust, core) = (new_ours(), new_cudarc(), new_cust(), new_core());
    let (event, stream, waiter) = (ours.as_raw(), streams.ours.as_raw(), Streams::new(gpu)?);

    macro_rules! compare {
        ($judge:ident, $what:literal, $ours:expr, $raw:expr $(, $peer:literal: $theirs:expr)*) => {
            // SAFETY: the raw calls use only the live handles above, and locals.
            let raw = || assert_eq!(unsafe { $raw }.0, 0);
            let times = interleaved(ROUNDS, drain, [&|| each(CALLS, || $ours), &|| each(CALLS, raw) $(, &|| each(CALLS, || $theirs))*]);
            let peers: Vec<String> = [$($peer),*].iter().zip(&times[2..]).map(|(peer, time)| format!("{peer} {time:.0}")).collect();
            $judge(&format!("{}, {}", $what, if timed { "timed" } else { "untimed" }), times[0], times[1], peers.join(", "));
        };
    }
    // The job includes making sure that the context is the current one.
    compare!(counted, "create + drop", new_ours(), {
        let (mut current, mut created) = (null_mut(), null_mut());
        sys::cuCtxGetCurrent(&mut current);
        sys::cuEventCreate(&mut created, flags.bits());
        sys::cuEventDestroy(created)
    }, "cudarc": new_cudarc(), "cust": new_cust(), "cuda-core": new_core());
    compare!(guarded, "record", ours.record(&streams.ours).unwrap(), sys::cuEventRecord(event, stream),
        "cudarc": cudarc.record(&streams.cudarc).unwrap(), "cust": cust.record(&streams.cust).unwrap(),
        "cuda-core": core.record(&streams.cuda_core).unwrap());
    if timed {
        compare!(guarded, "elapsed", ours.elapsed_since(&ours).unwrap(), sys::cuEventElapsedTime(&mut 0.0, event, event),
            "cudarc": cudarc.elapsed_ms(&cudarc).unwrap(), "cust": cust.elapsed(&cust).unwrap(),
            "cuda-core": core.elapsed_ms(&core).unwrap());
        return Ok(());
    }
    compare!(guarded, "query", ours.is_complete().unwrap(), sys::cuEventQuery(event),
        "cudarc": cudarc.is_complete(), "cust": cust.query().unwrap(), "cuda-core": core.query().unwrap());
    compare!(guarded, "synchronize", ours.synchronize().unwrap(), sys::cuEventSynchronize(event),
        "cudarc": cudarc.synchronize().unwrap(), "cust": cust.synchronize().unwrap(),
        "cuda-core": core.synchronize().unwrap());
    compare!(near_raw, "stream wait", waiter.ours.wait_event(&ours).unwrap(), sys::cuStreamWaitEvent(waiter.ours.as_raw(), event, 0),
        "cudarc": waiter.cudarc.wait(&cudarc).unwrap(), "cuda-core": cuda_core::Stream::wait_event(&waiter.cuda_core, &core).unwrap());
    Ok(())
}
