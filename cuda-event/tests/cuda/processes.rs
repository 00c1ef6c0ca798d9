//! Events shared between two real processes.

use crate::*;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

const SHAREABLE: EventFlags = EventFlags::INTERPROCESS.union(EventFlags::DISABLE_TIMING);

/// Another process, spoken to in lines.
struct Other(Child, Lines<BufReader<ChildStdout>>);

impl Other {
    fn start(command: &mut Command) -> Outcome<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Ok(Self(child, lines))
    }

    fn say(&mut self, line: &str) -> Outcome {
        Ok(writeln!(self.0.stdin.as_ref().unwrap(), "{line}")?)
    }

    fn hear(&mut self) -> String {
        self.1.find_map(|line| Some(line.unwrap().split_once("says ")?.1.into())).unwrap()
    }

    fn import(&mut self, ctx: &Context) -> Outcome<Event> {
        let bytes: Vec<u8> = serde_json::from_str(&self.hear())?;
        // SAFETY: the exporter keeps its event until it is told to end, or is killed on purpose.
        Ok(unsafe { Event::open_ipc(ctx, &IpcHandle::try_from(&bytes[..])?) }?)
    }
}

impl Drop for Other {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        self.0.wait().unwrap();
    }
}

/// Exports a pending event, completes it at the first line of input, and ends with the input.
fn export() -> Outcome {
    let gpu = gpu();
    let (event, gate) = (Event::with_flags(&gpu.ctx, SHAREABLE)?, gpu.a.hold(LONG)?);
    event.record(&gpu.a)?;
    println!("says {:?}", event.ipc_handle()?.as_bytes());
    for _ in std::io::stdin().lines() {
        gate.open()?;
        event.synchronize()?;
    }
    Ok(())
}

#[test]
fn an_imported_event_orders_streams_and_can_be_awaited() -> Outcome {
    if is_child() {
        return export();
    }
    let (gpu, mut exporter) = (gpu(), Other::start(&mut this_test())?);
    let event = exporter.import(&gpu.ctx)?;
    assert_fails(event.ipc_handle(), ErrorKind::NotShareable, "created");
    assert_fails(event.elapsed_since(&event), ErrorKind::Untimed, "DISABLE_TIMING");
    gpu.a.wait_event(&event)?;
    assert!(timed_out(event.wait_timeout(SHORT)) && is_stuck(&gpu.a));
    exporter.say("open")?;
    block_on(&event)?;
    assert!(is_free(&gpu.a));
    Ok(())
}

#[test]
fn an_imported_event_may_be_dropped_while_a_stream_waits_for_it() -> Outcome {
    if is_child() {
        return export();
    }
    let (gpu, mut exporter) = (gpu(), Other::start(&mut this_test())?);
    gpu.a.wait_event(exporter.import(&gpu.ctx)?)?;
    assert!(is_stuck(&gpu.a));
    exporter.say("open")?;
    assert!(is_free(&gpu.a));
    Ok(())
}

#[test]
fn deadlines_end_a_wait_for_a_killed_exporter() -> Outcome {
    if is_child() {
        return export();
    }
    let (gpu, mut exporter) = (gpu(), Other::start(&mut this_test())?);
    let event = exporter.import(&gpu.ctx)?;
    exporter.0.kill()?;
    drop(exporter);
    assert!(timed_out(event.wait_timeout(10 * SHORT)));
    assert!(timed_out(block_on(Wait::new().timeout(10 * SHORT).one_async(&event))));
    Ok(())
}

#[test]
fn each_bad_handle_has_its_own_error() -> Outcome {
    let gpu = gpu();
    let event = Event::with_flags(&gpu.ctx, SHAREABLE)?;
    assert_fails(Event::new(&gpu.ctx)?.ipc_handle(), ErrorKind::NotShareable, "INTERPROCESS");
    // SAFETY: neither handle opens.
    let open = |handle| unsafe { Event::open_ipc(&gpu.ctx, &handle) };
    assert_fails(open(event.ipc_handle()?), ErrorKind::OwnHandle, "original Event");
    assert_fails(open(IpcHandle::try_from(&[0; 64][..])?), ErrorKind::MalformedHandle, "/dev/shm");
    for length in [0, 63, 65, 128] {
        assert_fails(
            IpcHandle::try_from(&vec![b'a'; length][..]),
            ErrorKind::MalformedHandle,
            &format!("not {length}"),
        );
    }
    Ok(())
}

#[cfg(feature = "serde")]
#[test]
fn a_handle_is_serialised_as_its_bytes() -> Outcome {
    let bytes: Vec<u8> = (192..=255).collect();
    let (handle, json) = (IpcHandle::try_from(&bytes[..])?, serde_json::to_string(&bytes)?);
    assert_eq!((serde_json::to_string(&handle)?, serde_json::from_str(&json)?), (json, handle));
    assert!(
        serde_json::from_str::<IpcHandle>("[1]").unwrap_err().to_string().contains("64 raw bytes")
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn pytorch_opens_our_events_and_we_open_its() -> Outcome {
    let gpu = gpu();
    let (ours, gate) = (Event::with_flags(&gpu.ctx, SHAREABLE)?, gpu.a.hold(3 * LONG)?);
    ours.record(&gpu.a)?;
    let mut torch =
        Other::start(Command::new("python3").args(["-u", "-c", include_str!("torch_peer.py")]))?;
    torch.say(&format!("{:?}", ours.ipc_handle()?.as_bytes()))?;
    assert_eq!(torch.hear(), "complete: False");
    let theirs = torch.import(&gpu.ctx)?;
    assert!(timed_out(theirs.wait_timeout(10 * SHORT)));
    gate.open()?;
    block_on(&theirs)?;
    torch.say("ask again")?;
    assert_eq!(torch.hear(), "complete: True");
    Ok(())
}
