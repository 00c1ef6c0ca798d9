//! Tests of the build that loads the driver at run time.

use super::linked::needs;
use crate::cargo::{LOADED, cargo, executables, simulated_driver, with_libraries};
use crate::{features, install};
use anyhow::{Result, ensure};
use std::path::Path;
use xshell::{Shell, cmd};

const EXAMPLES_ON_SIM: [&str; 5] = ["server", "graph", "processes", "whole_context", "opencl3"];

/// cuda-event's unit, integration and doc tests. `features` is a flag for Cargo.
pub fn suites(sh: &Shell, sim: &Path, features: &str) -> Result<()> {
    let test = cargo(sh, &format!("test -q -p cuda-event --no-default-features {features}"));
    Ok(with_libraries(test, &[sim])?.run()?)
}

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    cargo(sh, "test -q -p xtask").run()?;
    install::program(sh, "pkg-config")?;
    with_libraries(cargo(sh, "test -q -p cuda-event-sys --no-default-features"), &[sim])?.run()?;
    let features = features::without_toolkit(sh)?;
    suites(sh, sim, &features)?;
    let manual = cargo(sh, &format!("test -q -p consumer --doc {features}"));
    with_libraries(manual, &[sim])?.run()?;
    with_libraries(cargo(sh, "test -q -p plugin"), &[sim])?.run()?;
    let on_old_driver = cargo(
        sh,
        &format!("test -q {LOADED} --test cuda --test sim -- events:: contexts:: entry_point"),
    );
    with_libraries(on_old_driver, &[&simulated_driver(sh, true)?])?.run()?;

    let examples = executables(cargo(sh, &format!("build -q {LOADED} -p demo --bins --examples")))?;
    for example in EXAMPLES_ON_SIM.into_iter().chain(["tracing"]).map(|name| &examples[name]) {
        with_libraries(cmd!(sh, "{example}"), &[sim])?.run()?;
    }
    demo_explains_itself(sh, sim, &examples["demo"], &examples["device"])
}

/// The demo refuses the simulated driver, falls back to OpenCL, and names a missing library.
fn demo_explains_itself(sh: &Shell, sim: &Path, demo: &Path, device: &Path) -> Result<()> {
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
