//! The CUDA suite under valgrind, which finds leaks and bad accesses.

use crate::cargo::{LOADED, cargo, executables, with_libraries};
use crate::install;
use anyhow::Result;
use std::path::Path;
use xshell::{Shell, cmd};

const NOT_FOR_VALGRIND: [&str; 6] = [
    // All that the parent's other threads held counts as lost in the child.
    "the_child_of_a_fork",
    // It counts CPU time, which valgrind multiplies.
    "sleeping_waits_leave_the_core_idle",
    // Valgrind runs one thread at a time, so this would take many minutes.
    "a_thousand_global_captures",
    // On a busy host, valgrind's calls can take longer than the other stream's 0.3 ms of work.
    "a_kernel_on_another_stream",
    "work_left_on_another_stream",
    "work_on_any_of_many_streams",
];

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    install::program(sh, "valgrind")?;
    let suite = &executables(cargo(sh, &format!("build -q {LOADED} --test cuda")))?["cuda"];
    let options = "-q --error-exitcode=1 --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite --fair-sched=yes";
    let command = cmd!(sh, "valgrind")
        .args(options.split_whitespace())
        .arg(suite)
        .args(["-q", "--test-threads=1"]);
    let skips = NOT_FOR_VALGRIND.into_iter().flat_map(|test| ["--skip", test]);
    Ok(with_libraries(command.args(skips), &[sim])?.run()?)
}
