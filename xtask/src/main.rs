//! The project's commands: `cargo xtask --help`.

// The build script's own modules, so that both read a toolkit in the same way.
#[path = "../../cuda-event-sys/build/layout.rs"]
mod layout;
#[path = "../../cuda-event-sys/build/target.rs"]
mod target;

mod arch;
mod baseline;
mod bindings;
mod bundle;
mod cargo;
mod checks;
mod command;
mod dist;
mod emulator;
mod features;
mod folders;
mod glibc;
mod install;
mod manifest;
mod manual;
mod notices;
mod opencl;
mod peers;
mod plots;
mod python;
mod release;
#[cfg(test)]
mod repository;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use folders::{root, target_dir};
use std::path::PathBuf;
use std::process::ExitCode;
use xshell::{Shell, cmd};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the pipeline demo on CUDA, or on OpenCL if there is no driver
    Demo,
    /// Run rustfmt, clippy and the suites, on the simulated driver and PoCL
    Test {
        /// Instead, run these stages
        stages: Vec<checks::Stage>,
        /// Run every stage: all that needs no GPU
        #[arg(long, conflicts_with = "stages")]
        all: bool,
    },
    /// Regenerate the committed bindings
    Bindgen {
        /// Write nothing, and fail if they are stale
        #[arg(long)]
        check: bool,
    },
    /// Run the tests and examples on this machine's GPU
    GpuTest {
        /// Instead, write a folder for a machine with no Rust, where `DIR/run` runs them
        #[arg(long, value_name = "DIR")]
        bundle: Option<PathBuf>,
    },
    /// Measure every speed figure on this machine's GPU
    Bench {
        /// Run only these sections
        sections: Vec<String>,
    },
    /// Draw the pictures in docs/
    #[command(arg_required_else_help = true)]
    Plot {
        /// The benchmark's output, for the plot of idle time against CPU
        #[arg(long, value_name = "FILE")]
        bench: Option<PathBuf>,
        /// The demo's trace.json, for the timeline
        #[arg(long, value_name = "FILE")]
        trace: Option<PathBuf>,
    },
    /// Check and package a release, or bump the version
    Release(release::Options),
}

fn demo(sh: &Shell) -> Result<()> {
    let built = cargo::executables(cargo::cargo(sh, "build --release -p demo"))?;
    let (device, demo) = (&built["device"], &built["demo"]);
    if !install::succeeds(cmd!(sh, "{device}")) {
        opencl::install_any_driver(sh)?;
    }
    Ok(cmd!(sh, "{demo}").quiet().run()?)
}

fn main() -> ExitCode {
    let outcome = run(Task::parse()).inspect_err(|error| eprintln!("error: {error:#}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(task: Task) -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    sh.set_var("CARGO_TARGET_DIR", target_dir());
    match task {
        Task::Demo => demo(&sh),
        Task::Test { all: true, .. } => checks::run(&sh, checks::Stage::value_variants()),
        Task::Test { stages, .. } if stages.is_empty() => checks::quick(&sh),
        Task::Test { stages, .. } => checks::run(&sh, &stages),
        Task::Bindgen { check } => bindings::run(&sh, check),
        Task::GpuTest { bundle: Some(dir) } => bundle::write(&sh, &dir),
        Task::GpuTest { bundle: None } => bundle::run_here(&sh, "test", &[]),
        Task::Bench { sections } => bundle::run_here(&sh, "bench", &sections),
        Task::Plot { bench, trace } => plots::run(&sh, bench.as_deref(), trace.as_deref()),
        Task::Release(options) => release::run(&sh, &options),
    }
}
