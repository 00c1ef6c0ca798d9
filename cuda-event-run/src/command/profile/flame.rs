//! The folded stacks and the flame graph.

use super::job::Process;
use crate::naming::in_short;
use crate::profile::recording::Use;
use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Options};
use std::collections::BTreeMap;
use std::io;

const IDLE: Color = Color { r: 200, g: 200, b: 200 };
const BUSY: Color = Color { r: 130, g: 180, b: 230 };
/// In percent. A narrower box would be less than a pixel.
const MIN_WIDTH: f64 = 0.1;

/// Returns a line for each stack, outermost frame first, which ends with its microseconds.
pub fn folded(processes: &[Process]) -> String {
    let mut seconds = BTreeMap::<String, f64>::new();
    for process in processes {
        for (entry, stack, weight) in process.entries() {
            let is_idle = entry.used.is_idle();
            let mut names = vec![String::from(if is_idle { "idle" } else { "busy" })];
            names.extend((process.devices.len() > 1).then(|| format!("device #{}", entry.device)));
            names.extend(stack.frames().iter().rev().map(|frame| in_short(frame).to_string()));
            if entry.is_nearby && !is_idle {
                names.push("then, from a thread with no Python frames".into());
            }
            names.extend(entry.operation.iter().map(|name| match entry.used {
                Use::Held => format!("behind {name}"),
                _ if is_idle => format!("before {name}"),
                _ => name.to_string(),
            }));
            let names = Vec::from_iter(names.iter().map(|name| as_one_frame(name)));
            *seconds.entry(names.join(";")).or_default() += weight.seconds;
        }
    }
    seconds.iter().map(|(stack, seconds)| format!("{stack} {:.0}\n", seconds * 1e6)).collect()
}

/// The name has been escaped for a terminal already. This deals with what else a viewer would misread:
/// the separator, a number at the end, and the two characters that XML forbids.
fn as_one_frame(name: &str) -> String {
    let name = name.replace(';', ",").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let last_word = name.trim_end().rsplit(' ').next().unwrap_or_default();
    let is_number = last_word.chars().all(|it| it.is_ascii_digit() || it == '.');
    if is_number { format!("({name})") } else { name }
}

pub fn picture(folded: &str) -> io::Result<Vec<u8>> {
    let mut roots = PaletteMap::default();
    roots.insert("idle", IDLE);
    roots.insert("busy", BUSY);
    let mut options = Options::default();
    options.title = "The device's idle and busy time".into();
    options.count_name = "µs".into();
    options.min_width = MIN_WIDTH;
    options.deterministic = true;
    options.palette_map = Some(&mut roots);
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, folded.lines(), &mut svg)?;
    Ok(svg)
}
