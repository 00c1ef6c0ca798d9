//! Tests of the build that loads the driver at run time.

use super::linked::needs;
use crate::cargo::{LOADED, cargo, executables, simulated_driver, with_libraries};
use anyhow::{Result, ensure};
use std::path::Path;
use xshell::{Shell, cmd};

pub const EXAMPLES_ON_SIM: [&str; 5] = ["server", "graph", "processes", "whole_context", "opencl3"];

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    cargo(sh, "test -q -p xtask").run()?;
    with_libraries(cargo(sh, "test -q -p cuda-event-sys --no-default-features"), &[sim])?.run()?;
    with_libraries(cargo(sh, &format!("test -q {LOADED}")), &[sim])?.run()?;
    let manual =
        cargo(sh, "test -q -p consumer --doc --features cuda-event/opencl,cuda-event/trace");
    with_libraries(manual, &[sim])?.run()?;
    let on_old_driver = cargo(
        sh,
        &format!("test -q {LOADED} --test cuda --test sim -- events:: contexts:: entry_point"),
    );
    with_libraries(on_old_driver, &[&simulated_driver(sh, true)?])?.run()?;

    let examples = executables(cargo(sh, &format!("build -q {LOADED} -p demo --bins --examples")))?;
    for example in EXAMPLES_ON_SIM.map(|name| &examples[name]) {
        with_libraries(cmd!(sh, "{example}"), &[sim])?.run()?;
    }
    let (demo, device) = (&examples["demo"], &examples["device"]);
    needs(sh, device, &[])?;
    for program in [demo, device] {
        let refusal = with_libraries(cmd!(sh, "{program}"), &[sim])?.ignore_status().output()?;
        ensure!(
            String::from_utf8(refusal.stderr)?.contains("simulated") && !refusal.status.success()
        );
    }
    // A file that is no library stands for a missing one, even on a machine that has a driver.
    let broken = tempfile::tempdir()?;
    sh.write_file(broken.path().join("libcuda.so.1"), "")?;
    let _scratch = sh.push_dir(broken.path());
    let said = with_libraries(cmd!(sh, "{demo}"), &[broken.path()])?.read()?;
    ensure!(
        said.contains("could not load libcuda.so.1") && said.contains("matches the CPU's"),
        "{said}"
    );
    sh.write_file("libOpenCL.so.1", "")?;
    let said =
        with_libraries(cmd!(sh, "{demo}"), &[broken.path()])?.ignore_status().read_stderr()?;
    ensure!(said.contains("could not load libOpenCL.so.1"), "{said}");
    Ok(())
}
