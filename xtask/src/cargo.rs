//! Running Cargo. One crate that enables `link` enables it for all, so each mode is its own call.

use crate::folders::target_dir;
use crate::layout::Toolkit;
use anyhow::Result;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use xshell::{Cmd, Shell, cmd};

/// The safe crate with its optional features, loading the driver at run time.
pub const LOADED: &str =
    "-p cuda-event --no-default-features --features metrics,opencl,serde,tokio,trace";
/// The same, with the default `bindgen` and `link`.
pub const LINKED: &str = "-p cuda-event --features opencl,serde,trace";

/// `arguments` are split at spaces, so paths are added with `arg`.
pub fn cargo<'a>(sh: &'a Shell, arguments: &str) -> Cmd<'a> {
    cmd!(sh, "cargo").args(arguments.split_whitespace())
}

pub fn with_toolkit<'a>(command: Cmd<'a>, toolkit: &Toolkit) -> Cmd<'a> {
    command.env("CUDA_PATH", &toolkit.root)
}

/// Runs a build, and returns the programs that it made, by target name.
pub fn executables(build: Cmd<'_>) -> Result<BTreeMap<String, PathBuf>> {
    executables_with(build, &[])
}

/// The same for `cargo rustc`, which gives `rustc_flags` to the last crate alone.
pub fn executables_with(build: Cmd<'_>, rustc_flags: &[&str]) -> Result<BTreeMap<String, PathBuf>> {
    eprintln!("$ {build} {}", rustc_flags.join(" "));
    let build = build.arg("--message-format=json-render-diagnostics").arg("--").args(rustc_flags);
    let mut build = Command::from(build);
    let output = build.stderr(Stdio::inherit()).output()?;
    anyhow::ensure!(output.status.success(), "the build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let program = |message: Value| {
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    Ok(messages.flatten().filter_map(program).collect())
}

/// Builds the simulated driver, and returns the folder to put on the loader's path.
pub fn simulated_driver(sh: &Shell, old: bool) -> Result<PathBuf> {
    cargo(sh, "build -q -p cuda-sim").args(old.then_some("--features=old-driver")).run()?;
    // Never a folder that Cargo puts on the loader's path.
    let dir = sh.create_dir(target_dir().join(if old { "sim-12.2" } else { "sim" }))?;
    sh.remove_path(dir.join("libcuda.so.1"))?;
    sh.copy_file(target_dir().join("debug/libcuda_sim.so"), dir.join("libcuda.so.1"))?;
    Ok(dir)
}

pub fn with_libraries<'a>(command: Cmd<'a>, folders: &[&Path]) -> Result<Cmd<'a>> {
    Ok(command.env("LD_LIBRARY_PATH", std::env::join_paths(folders)?))
}
