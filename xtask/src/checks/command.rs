//! Tests of the `cuda-event` command.

use super::python::{PYTEST, tools};
use crate::cargo::{cargo, with_libraries};
use crate::command;
use crate::folders::root;
use anyhow::Result;
use std::path::Path;
use xshell::{Shell, cmd};

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    cargo(sh, "test -q -p cuda-event-run --lib").run()?;
    test(sh, &command::build(sh, "dev")?, sim)
}

/// Runs programs under this build of the command.
pub fn test(sh: &Shell, command: &Path, sim: &Path) -> Result<()> {
    let pytest = cmd!(sh, "python3 {PYTEST...}").arg(root().join("cuda-event-run/tests"));
    let pytest = pytest.env("PYTHONPATH", tools(sh)?).env("CUDA_EVENT_COMMAND", command);
    Ok(with_libraries(pytest, &[sim])?.run()?)
}
