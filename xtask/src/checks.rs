//! `cargo xtask test`

mod linked;
mod lint;
mod loaded;
mod released;
mod valgrind;

use crate::cargo::{LOADED, cargo, executables_with, simulated_driver, with_libraries};
use crate::peers::peers;
use crate::{install, opencl, packages};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use std::path::Path;
use xshell::{Shell, cmd};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Stage {
    /// rustfmt, clippy, rustdoc, and the linters of the scripts
    Lint,
    /// Unit, integration and doc tests, with the driver loaded at run time
    Loaded,
    /// The reactor's hand-offs, in every interleaving
    Loom,
    /// The linked builds, against each toolkit
    Linked,
    /// The released tests and examples, against today's crates
    Released,
    /// The features for other crates, with today's programs and the released ones
    Peers,
    /// The CUDA suite under valgrind
    Valgrind,
    /// Consumers of the packages and of a git URL
    Packages,
}

pub fn run(sh: &Shell, chosen: &[Stage]) -> Result<()> {
    install::libclang(sh)?;
    opencl::install_pocl(sh)?;
    let sim = simulated_driver(sh, false)?;
    for stage in
        Stage::value_variants().iter().filter(|stage| chosen.is_empty() || chosen.contains(stage))
    {
        eprintln!("\n== {stage:?}");
        match stage {
            Stage::Lint => lint::run(sh),
            Stage::Loaded => loaded::run(sh, &sim),
            Stage::Loom => loom(sh),
            Stage::Linked => linked::run(sh, &sim),
            Stage::Released => released::run(sh, &sim),
            Stage::Peers => with_peers(sh, &sim).and_then(|()| released::with_peers(sh, &sim)),
            Stage::Valgrind => valgrind::run(sh, &sim),
            Stage::Packages => packages::check(sh, &sim),
        }?;
    }
    eprintln!(
        "\nAll passed. Tests listed as ignored were not run: they need `cargo xtask gpu-test`."
    );
    Ok(())
}

/// Only our crate gets the cfg: in `RUSTFLAGS` it would also change tokio, smol and crossbeam.
fn loom(sh: &Shell) -> Result<()> {
    let build = cargo(sh, &format!("rustc -q {LOADED} --lib --profile test"));
    let tests = &executables_with(build, &["--cfg", "loom", "-D", "warnings"])?["cuda_event"];
    // Loom's locks panic outside a model, so the ordinary tests cannot run in this build.
    let filters = ["loom", "reactor::tests"];
    ensure!(cmd!(sh, "{tests} --list {filters...}").read()?.contains(": test"), "no loom tests");
    Ok(cmd!(sh, "{tests} -q {filters...}").run()?)
}

fn with_peers(sh: &Shell, sim: &Path) -> Result<()> {
    peers(sh, "clippy -q --all-targets -- -D warnings")?.run()?;
    with_libraries(peers(sh, "test -q --test owners -- --test-threads=1")?, &[sim])?.run()?;
    with_libraries(peers(sh, "test -q --doc")?, &[sim])?.run()?;
    for example in ["cudarc", "cuda_core"] {
        with_libraries(peers(sh, &format!("run -q --example {example}"))?, &[sim])?.run()?;
    }
    Ok(())
}
