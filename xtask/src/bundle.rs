//! A folder with all that needs a GPU, for a machine with no Rust.

use crate::arch::Arch;
use crate::cargo::{LINKED, LOADED, cargo, executables, with_toolkit};
use crate::folders::target_dir;
use crate::install::{self, MAIN_TOOLKIT};
use crate::peers::peers;
use crate::python::{self, Abi, PACKAGE};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

const MAX_MIB: u64 = 50;
const CONTENTS: [&str; 9] =
    ["tests", "examples", "lib", "wheel", "demo", "bench", "docs", PACKAGE, "cuda-event-run"];

pub fn run_here(sh: &Shell, command: &str, arguments: &[String]) -> Result<()> {
    // This is quick, and the bundle is not.
    cargo(sh, "run -q --release -p demo --bin device").quiet().run().context(
        "this needs a real GPU. For another machine, use `cargo xtask gpu-test --bundle DIR`",
    )?;
    let dir = target_dir().join("bundle");
    write(sh, &dir)?;
    Ok(cmd!(sh, "{dir}/run {command} {arguments...}").run()?)
}

pub fn write(sh: &Shell, dir: &Path) -> Result<()> {
    let dir = std::path::absolute(dir)?;
    let present = sh.read_dir(sh.create_dir(&dir)?)?;
    let is_bundle =
        sh.read_file(dir.join("run")).is_ok_and(|script| script.contains("Runs the GPU tests"));
    ensure!(
        present.is_empty() || is_bundle,
        "{} has other files in it; choose a new or empty folder",
        dir.display()
    );

    install::libclang(sh)?;
    let toolkit = install::toolkit(sh, MAIN_TOOLKIT)?;
    let linked = |arguments: &str| executables(with_toolkit(cargo(sh, arguments), &toolkit));
    let mut files = vec![
        ("run".into(), "ci/bundle-run.sh".into()),
        ("lib/libcudart.so.13".into(), toolkit.lib.join("libcudart.so.13")),
    ];
    for (name, path) in executables(cargo(
        sh,
        &format!(
            "build --release {LOADED} -p demo --bins --examples --test cuda --test opencl --test tokio"
        ),
    ))? {
        let place = match name.as_str() {
            "demo" => name,
            "cuda" | "opencl" | "tokio" => format!("tests/{name}-loaded"),
            _ => format!("examples/{name}"),
        };
        files.push((place, path));
    }
    files.extend(
        linked(&format!("build --release {LINKED} --test cuda"))?
            .into_values()
            .map(|path| ("tests/cuda-linked".into(), path)),
    );
    files.extend(
        linked("build --release -p consumer --features static-cudart --test from_c")?
            .into_values()
            .map(|path| ("tests/from-c-static".into(), path)),
    );
    for (name, path) in executables(peers(sh, "build --release --bins --test owners")?)? {
        let place = match name.as_str() {
            "bench" => "bench/bench".into(),
            "owners" => format!("tests/{name}"),
            _ => format!("examples/{name}"),
        };
        files.push((place, path));
    }
    files.extend(python_files(sh)?);

    CONTENTS.iter().try_for_each(|old| sh.remove_path(dir.join(old)))?;
    let mut size = 0;
    for (place, source) in files {
        let place = dir.join(place);
        sh.create_dir(place.parent().unwrap_or(&dir))?;
        sh.copy_file(source, &place)?;
        size += place.metadata()?.len();
    }
    ensure!(
        size < MAX_MIB << 20,
        "the bundle has grown to {} MiB, and must stay under {MAX_MIB}",
        size >> 20
    );
    eprintln!(
        "Wrote {} MiB to {}. There, `./run test`, `./run demo` and `./run bench` work.",
        size >> 20,
        dir.display()
    );
    Ok(())
}

/// Returns the places and sources of the wheel, and of all that Python runs with it.
fn python_files(sh: &Shell) -> Result<Vec<(String, PathBuf)>> {
    let wheel = python::optimised_wheel(sh, Arch::Host, Abi::Stable)?;
    let name = wheel.file_name().unwrap_or_default().to_string_lossy();
    let mut files = vec![(format!("wheel/{name}"), wheel.clone())];
    let of_package = ["tests", "examples"].map(|part| format!("{PACKAGE}/{part}"));
    let others = ["bench/python", "cuda-event-run/tests", "README.md", "docs/*.md"];
    let sources = cmd!(sh, "git ls-files {others...} {of_package...}").read()?;
    files.extend(sources.lines().map(|file| (file.into(), file.into())));
    Ok(files)
}
