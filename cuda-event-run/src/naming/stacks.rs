//! A stack in a few lines: the user's own frames, and then how the call went on through libraries.

use crate::python::{Frame, Stack, library_name};

const MAX_LIBRARY_LINES: usize = 5;

/// Library files and functions that only pass a call on.
const PASSING_FILES: &[&str] = &[
    "<frozen ",
    "contextlib.py",
    "functools.py",
    "runpy.py",
    "threading.py",
    "torch/_dynamo/eval_frame.py",
    "torch/_functorch/",
    "torch/_jit_internal.py",
    "torch/_library/",
    "torch/_ops.py",
    "torch/nn/modules/container.py",
    "torch/utils/_contextlib.py",
    "torch/utils/_device.py",
];
const PASSING_FUNCTIONS: &[&str] = &[
    "<lambda>",
    "_call_impl",
    "_wrapped_call_impl",
    "decorate_autocast",
    "inner",
    "new_forward",
    "wrapped",
    "wrapped_forward",
    "wrapped_func",
    "wrapper",
];

/// Returns at most `most` lines, innermost first in each of two groups.
///
/// The user's frames come first. Lines that start with `via` follow, for a few of the library
/// frames between the user's innermost one and the driver.
pub fn stack_lines(stack: &Stack, most: usize) -> Vec<String> {
    let frames = stack.frames();
    let first_users = frames.iter().position(Frame::is_users).unwrap_or(frames.len());
    let (libraries, outer) = frames.split_at(first_users);
    let users: Vec<&Frame> = outer.iter().filter(|it| it.is_users() || it.is_gap()).collect();
    let users: Vec<&[&Frame]> = users.chunk_by(|one, next| one == next).collect();

    let spare = most.saturating_sub(users.len());
    let half = most.div_ceil(2).min(most.saturating_sub(1));
    let mut shown = telling_frames(libraries, spare, half);
    if frames.len() == libraries.len() && shown.is_empty() {
        shown.extend(frames.iter().take(most.min(1)));
    }

    let mut lines: Vec<String> =
        users.iter().take(most - shown.len()).map(|it| repeated(it)).collect();
    let left_out = users[lines.len()..].iter().map(|same| same.len()).sum();
    note_left_out(&mut lines, left_out, "outer");
    let via = if users.is_empty() { "" } else { "via " };
    lines.extend(shown.iter().map(|frame| format!("{via}{}", in_short(frame))));
    if !shown.is_empty() {
        note_left_out(&mut lines, libraries.len() - shown.len(), "library");
    }
    lines
}

fn repeated(same: &[&Frame]) -> String {
    match same.len() {
        1 => same[0].to_string(),
        count => format!("{} ({count} times)", same[0]),
    }
}

fn note_left_out(lines: &mut [String], count: usize, kind: &str) {
    if let Some(last) = lines.last_mut().filter(|_| count > 0) {
        *last += &format!(" (+{count} {kind} frame{})", if count == 1 { "" } else { "s" });
    }
}

/// Returns the frame, with a library's path cut down to the part inside its folder of packages.
pub fn in_short(frame: &Frame) -> Frame {
    Frame { path: short_path(frame).into(), ..frame.clone() }
}

fn short_path(frame: &Frame) -> &str {
    library_name(&frame.path).unwrap_or(&frame.path)
}

pub fn only_passes_on(frame: &Frame) -> bool {
    frame.is_gap()
        || PASSING_FUNCTIONS.contains(&&*frame.function)
        || PASSING_FILES.iter().any(|file| short_path(frame).starts_with(file))
}

/// Prefers the innermost frame of each package, since that is the line that called the next one.
/// Those may take up to `reserved` lines from the user's outer frames. Others only take `spare` ones.
fn telling_frames(frames: &[Frame], spare: usize, reserved: usize) -> Vec<&Frame> {
    let mut distinct: Vec<&Frame> = Vec::new();
    for frame in frames.iter().filter(|frame| !only_passes_on(frame)) {
        if !distinct.contains(&frame) {
            distinct.push(frame);
        }
    }
    let package = |index: usize| short_path(distinct[index]).split('/').next();
    let is_first = |index: &usize| (0..*index).all(|inner| package(inner) != package(*index));
    let (mut chosen, others): (Vec<usize>, Vec<usize>) = (0..distinct.len()).partition(is_first);
    let count = chosen.len().min(reserved).max(spare).min(MAX_LIBRARY_LINES);
    chosen.extend(others);
    chosen.truncate(count);
    chosen.sort_unstable();
    chosen.into_iter().map(|index| distinct[index]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path that starts with `@` is in site-packages.
    fn stack(frames: &[(&str, u32, &str)]) -> Stack {
        let frames = frames.iter().map(|&(path, line, function)| Frame {
            path: path.replace('@', "/env/lib/python3.12/site-packages/").into(),
            line,
            function: function.into(),
        });
        Stack::from(Vec::from_iter(frames))
    }

    const TRAINING: &[(&str, u32, &str)] = &[
        ("@torch/nn/functional.py", 2380, "silu"),
        ("@torch/nn/modules/activation.py", 432, "forward"),
        ("@torch/nn/modules/module.py", 1762, "_call_impl"),
        ("@transformers/models/llama/modeling_llama.py", 155, "forward"),
        ("@torch/nn/modules/module.py", 1762, "_call_impl"),
        ("@transformers/trainer.py", 3800, "compute_loss"),
        ("train.py", 41, "main"),
        ("@click/core.py", 9, "invoke"),
        ("train.py", 50, "<module>"),
        ("<frozen runpy>", 88, "_run_code"),
    ];

    #[test]
    fn the_users_frames_come_first_and_then_a_line_of_each_library() {
        let lines = [
            "train.py:41 in main",
            "train.py:50 in <module>",
            "via torch/nn/functional.py:2380 in silu",
            "via transformers/models/llama/modeling_llama.py:155 in forward (+4 library frames)",
        ];
        assert_eq!(stack_lines(&stack(TRAINING), 4), lines);
        assert_eq!(stack_lines(&stack(TRAINING), 3)[1..], lines[2..]);
        assert_eq!(stack_lines(&stack(TRAINING), 1), ["train.py:41 in main (+1 outer frame)"]);
        assert!(!stack_lines(&stack(TRAINING), 20).concat().contains("_call_impl"));
    }

    #[test]
    fn a_stack_of_libraries_alone_still_says_something() {
        let lines = stack_lines(&stack(&TRAINING[..6]), 1);
        assert_eq!(lines, ["torch/nn/functional.py:2380 in silu (+5 library frames)"]);
        let lines = stack_lines(&stack(&TRAINING[2..3]), 5);
        assert_eq!(lines, ["torch/nn/modules/module.py:1762 in _call_impl"]);
    }

    #[test]
    fn recursion_takes_one_line() {
        let frames = [[("a.py", 2, "f"); 90].as_slice(), &[("a.py", 5, "<module>")]].concat();
        assert_eq!(
            stack_lines(&stack(&frames), 4),
            ["a.py:2 in f (90 times)", "a.py:5 in <module>"]
        );
    }

    #[test]
    fn any_stack_keeps_to_the_limit_and_starts_with_the_users_frame() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let frames = (0..random.usize(..12)).map(|_| *random.choice(TRAINING).unwrap());
            let stack = stack(&Vec::from_iter(frames));
            let most = random.usize(..8);
            let lines = stack_lines(&stack, most);
            assert!(lines.len() <= most && lines.is_empty() == (most == 0 || stack.is_empty()));
            if let Some(users) = stack.users_frame().filter(|it| it.is_users() && most > 0) {
                assert!(lines[0].starts_with(&users.to_string()));
            }
        }
    }
}
