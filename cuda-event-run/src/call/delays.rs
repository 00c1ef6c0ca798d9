//! What each call means to `find-races`.

use super::effect::{Effect, Request};
use crate::cancellation::Uncancellable;
use crate::driver::{Handle, Real};
use crate::queues::Recorder;
use crate::races::{self, Delayer, Launch};
use cuda_event::sys::CUresult;

/// Makes the driver's call, with any delay that belongs before it or in it.
///
/// # Safety
///
/// `effect` must describe `driver_call`, and the recorder must have selected its stream.
#[cold]
pub unsafe fn make(
    delayer: &mut Delayer,
    recorder: &mut Recorder,
    real: &Real,
    effect: Effect,
    driver_call: &dyn Fn() -> CUresult,
) -> CUresult {
    let _uncancellable = Uncancellable::new();
    // SAFETY: the caller vouches for the effect and the stream.
    unsafe {
        if let Effect::Queues(..) | Effect::BeginsCapture(_) = effect {
            recorder.queue().inspect(|queue| races::load_kernel_once(queue));
        }
        match effect {
            Effect::Queues(_, Request::Wait(_)) => delayer.note_wait(false),
            // Polls are left out, since their number differs from run to run.
            Effect::Queues(_, Request::BlockingCopy)
            | Effect::WaitsForStream(_)
            | Effect::WaitsForEvent(_)
            | Effect::WaitsForContext(_) => delayer.note_wait(true),
            Effect::Queues(_, request) => {
                if let Some(launch) = launch_of(request, real.name) {
                    return delayer.launch(launch, recorder, driver_call);
                }
            }
            Effect::Instantiates { made, graph } if !graph.is_null() => {
                return delayer.instantiate(made, graph, driver_call);
            }
            Effect::UpdatesGraph { executable, graph, blamed } if !graph.is_null() => {
                return delayer.update(Handle::of(executable), graph, blamed, driver_call);
            }
            Effect::DestroysGraph(graph) => races::forget_graph(graph),
            _ => {}
        }
    }
    driver_call()
}

fn launch_of(request: Request, call: &str) -> Option<Launch> {
    let other = |name, involves_host| Launch::Other { name, involves_host };
    Some(match request {
        Request::Kernel(kernel) | Request::KernelWith(kernel, _) if !kernel.is_null() => {
            Launch::Kernel(Handle::of(kernel))
        }
        Request::Graph(executable) => Launch::Graph(Handle::of(executable)),
        Request::Copy if call.contains("HtoD") => other("an upload", true),
        Request::Copy if call.contains("DtoH") => other("a download", true),
        Request::Copy => other("a copy", !call.contains("DtoD")),
        Request::Fill => other("a fill", false),
        Request::HostFunction => other("a host function", true),
        _ => return None,
    })
}
