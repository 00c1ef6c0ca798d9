//! Tests of the `cuda-event` command.

use super::python::tools;
use crate::cargo::{cargo, with_libraries};
use crate::command;
use crate::folders::root;
use crate::python::PYTEST;
use anyhow::Result;
use std::path::Path;
use xshell::{Cmd, Shell, cmd};

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    cargo(sh, "test -q -p cuda-event-run --lib").run()?;
    Ok(pytest(sh, &command::build(sh)?, sim)?.run()?)
}

/// Returns the pytest that runs programs under this build of the command.
pub fn pytest<'a>(sh: &'a Shell, command: &Path, sim: &Path) -> Result<Cmd<'a>> {
    let pytest = cmd!(sh, "python3 {PYTEST...}").arg(root().join("cuda-event-run/tests"));
    with_libraries(pytest.env("PYTHONPATH", tools(sh)?).env("CUDA_EVENT_COMMAND", command), &[sim])
}
