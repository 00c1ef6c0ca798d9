//! Tells a wait on the host for other ranks from whatever else a thread may be doing there.

use super::processes::Entry;
use super::stored::Answer;
use crate::python::{Frame, start_folder};
use crate::state::Thread;
use std::io::{BufRead, BufReader, Read};

/// A thread that stands still in one of these files is in a collective, or in a call on a store.
const FILES: [&str; 8] = [
    "torch/distributed/_functional_collectives.py",
    "torch/distributed/distributed_c10d.py",
    "torch/distributed/elastic/utils/store.py",
    "torch/distributed/rendezvous.py",
    "torch/distributed/utils.py",
    "torch/nn/parallel/distributed.py",
    "jax/experimental/multihost_utils.py",
    "horovod/torch/mpi_ops.py",
];
/// PyTorch's handles and stores are native, so a call on one has no frame of its own. The waits of
/// the standard library all have one.
const NATIVE_CALLS: [&str; 2] = [".wait(", "store.get("];
const MAX_SOURCE_BYTES: u64 = 1 << 22;

/// This may read a source file, which can block.
pub fn waits_for_peers(answer: &Answer) -> bool {
    let Some(thread) = answer.main_thread() else { return false };
    let mut frames = thread.stack.frames().iter();
    let Some(frame) = frames.find(|it| !it.path.ends_with("torch/_ops.py")) else { return false };
    let may_use_pytorch = frame.is_users() || frame.path.contains("torch/distributed/");
    FILES.iter().any(|file| frame.path.ends_with(file))
        || &*frame.function == "_engine_run_backward" && only_waits_in_backward(answer, thread)
        || may_use_pytorch && source_line(frame).is_some_and(|line| has_native_wait(&line))
}

/// With gloo, `DistributedDataParallel` waits for its gradients at the end of the backward pass.
fn only_waits_in_backward(answer: &Answer, main: &Thread) -> bool {
    let is_autograd = |it: &Thread| it.name.name.as_ref().is_some_and(|it| it.contains("autograd"));
    let Some(main) = Entry::of(main.name.id) else { return false };
    answer.is_still()
        && answer.state.streams.is_empty()
        && !answer.state.threads.iter().any(is_autograd)
        && main.is_asleep
        && main.has_thread(|name| name.contains("gloo"))
}

fn has_native_wait(line: &str) -> bool {
    let code = line.split('#').next().unwrap_or_default();
    // A name such as `feature_store` is some other kind of store.
    let code = code.replace("tcp_store", "store").replace("_store.get(", "");
    NATIVE_CALLS.iter().any(|call| code.contains(call)) && !code.contains("os.wait(")
}

fn source_line(frame: &Frame) -> Option<String> {
    let path = start_folder()?.join(&*frame.path);
    let file = path.is_file().then(|| std::fs::File::open(path))?.ok()?;
    let index = frame.line.checked_sub(1)? as usize;
    BufReader::new(file.take(MAX_SOURCE_BYTES)).lines().nth(index)?.ok()
}

#[test]
fn only_calls_on_handles_and_stores_count() {
    for line in ["work.wait()", "x = self.store.get('key')", "tcp_store.wait(keys)  # all"] {
        assert!(has_native_wait(line), "{line}");
    }
    for line in ["sleep(9)  # not work.wait()", "feature_store.get(1)", "os.wait()", "q.get()"] {
        assert!(!has_native_wait(line), "{line}");
    }
}
