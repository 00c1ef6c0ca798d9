//! `cargo xtask test`

mod arm;
mod command;
mod installed;
mod interpreters;
mod linked;
mod lint;
mod loaded;
mod packages;
mod python;
mod targets;
mod upgrade;
mod valgrind;

use crate::cargo::{
    LOADED, cargo, executables, executables_with, simulated_driver, with_libraries,
};
use crate::peers::peers;
use crate::{features, install, opencl};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use std::path::Path;
use xshell::{Shell, cmd};

const NOT_RUN: &str = "Tests listed as ignored were not run: they need `cargo xtask gpu-test`.";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Stage {
    /// rustfmt, clippy, rustdoc, and the linters of the scripts
    Lint,
    /// Unit, integration and doc tests, with the driver loaded at run time
    Loaded,
    /// The reactor's hand-offs, in every interleaving
    Loom,
    /// The OpenCL suite on Intel's CPU runtime and Oclgrind
    Opencl,
    /// Compiling for Windows and aarch64, and with the oldest Rust. It needs micromamba
    Targets,
    /// The linked builds, against each toolkit
    Linked,
    /// The features for other crates
    Peers,
    /// The CUDA suite under valgrind
    Valgrind,
    /// The `cuda-event` command, with C programs under it
    Command,
    /// The command's Python stacks, on each version of CPython. It needs micromamba
    Interpreters,
    /// The Python package: its types, its stubs and its tests
    Python,
    /// `cuda_event.torch`, on PyTorch's CPU build. It needs micromamba
    Pytorch,
    /// The wheel for free-threaded Python. It needs micromamba
    FreeThreaded,
    /// The released manual's programs: each works, or has an upgrade step in the changelog
    Upgrade,
    /// The packages' examples, and consumers of the packages and of a git URL, in Rust and Python.
    /// It needs micromamba
    Packages,
    /// The suites and the packages for aarch64, under an emulator. It needs micromamba
    Arm,
}

/// The check to run on every change. It needs no toolkit and no libclang.
pub fn quick(sh: &Shell) -> Result<()> {
    opencl::install_pocl(sh)?;
    let sim = simulated_driver(sh, false)?;
    lint::quick(sh)?;
    loaded::suites(sh, &sim, &features::pure_rust(sh)?)?;
    eprintln!("\nPassed. `cargo xtask test --all` adds the slow stages. {NOT_RUN}");
    Ok(())
}

pub fn run(sh: &Shell, chosen: &[Stage]) -> Result<()> {
    install::libclang(sh)?;
    opencl::install_pocl(sh)?;
    let sim = simulated_driver(sh, false)?;
    for stage in Stage::value_variants().iter().filter(|stage| chosen.contains(stage)) {
        eprintln!("\n== {stage:?}");
        match stage {
            Stage::Lint => lint::run(sh),
            Stage::Loaded => loaded::run(sh, &sim),
            Stage::Loom => loom(sh),
            Stage::Opencl => opencl::suite_on_other_drivers(sh),
            Stage::Targets => targets::run(sh),
            Stage::Linked => linked::run(sh, &sim),
            Stage::Peers => with_peers(sh, &sim),
            Stage::Valgrind => valgrind::run(sh, &sim),
            Stage::Command => command::run(sh, &sim),
            Stage::Interpreters => interpreters::run(sh, &sim),
            Stage::Python => python::run(sh, &sim),
            Stage::Pytorch => python::with_pytorch(sh, &sim),
            Stage::FreeThreaded => python::free_threaded(sh, &sim),
            Stage::Upgrade => upgrade::run(sh, &sim),
            Stage::Packages => packages::run(sh, &sim),
            Stage::Arm => arm::run(sh),
        }?;
    }
    eprintln!("\nAll passed. {NOT_RUN}");
    Ok(())
}

/// Only our crate gets the cfg: in `RUSTFLAGS` it would also change tokio, smol and crossbeam.
fn loom(sh: &Shell) -> Result<()> {
    let build = cargo(sh, &format!("rustc -q {LOADED} --lib --profile test"));
    let tests = &executables_with(build, &["--cfg", "loom"])?["cuda_event"];
    // Loom's locks panic outside a model, so the ordinary tests cannot run in this build.
    let filters = ["loom", "poller::tests"];
    ensure!(cmd!(sh, "{tests} --list {filters...}").read()?.contains(": test"), "no loom tests");
    Ok(cmd!(sh, "{tests} -q {filters...}").run()?)
}

fn with_peers(sh: &Shell, sim: &Path) -> Result<()> {
    peers(sh, "clippy -q --all-targets -- -D warnings")?.run()?;
    with_libraries(peers(sh, "test -q --test owners -- --test-threads=1")?, &[sim])?.run()?;
    with_libraries(peers(sh, "test -q --doc")?, &[sim])?.run()?;
    let examples = executables(peers(sh, "build -q --bin cudarc --bin cuda_core")?)?;
    for example in examples.values() {
        with_libraries(cmd!(sh, "{example}"), &[sim])?.run()?;
    }
    Ok(())
}
