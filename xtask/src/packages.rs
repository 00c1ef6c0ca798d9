//! Builds and runs programs that depend on this project as users' do, outside the checkout.

use crate::cargo::{cargo, executables, with_libraries, with_toolkit};
use crate::install::{self, MAIN_TOOLKIT};
use crate::{features, release, root, target_dir};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use toml_edit::Value;
use xshell::{Shell, cmd};

pub const CRATES: [&str; 2] = ["cuda-event-sys", "cuda-event"];

pub fn check(sh: &Shell, sim: &Path) -> Result<()> {
    let (version, scratch) =
        (release::version(sh)?, tempfile::Builder::new().prefix("cuda event ").tempdir()?);
    let outside = scratch.path();
    cargo(sh, "package -q --allow-dirty --no-verify -p cuda-event-sys -p cuda-event").run()?;
    let [sys, safe] = CRATES.map(|name| outside.join(format!("{name}-{version}")));
    for (name, unpacked) in CRATES.into_iter().zip([&sys, &safe]) {
        let archive = target_dir().join(format!("package/{name}-{version}.crate"));
        // New times, or Cargo would take these for the files that it built last time.
        cmd!(sh, "tar --touch -xzf {archive} -C {outside}").run()?;
        for file in ["LICENSE-MIT", "LICENSE-APACHE", "README.md"] {
            ensure!(
                sh.read_file(unpacked.join(file))?.len() > 500,
                "{name}'s {file} is not the real one"
            );
        }
    }
    let quoted = |path: &Path| Value::from(path.to_string_lossy().as_ref());
    let patch = format!("patch.crates-io.cuda-event-sys.path={}", quoted(&sys));
    build_examples(sh, &safe, &patch)?;
    let from_packages = format!(
        "cuda-event = {{ path = {} }}\n[patch.crates-io]\ncuda-event-sys = {{ path = {} }}",
        quoted(&safe),
        quoted(&sys),
    );
    consume(sh, &outside.join("from packages"), &from_packages, sim)?;

    let clone = outside.join("clone");
    cmd!(sh, "git init -q {clone}").run()?;
    let files = cmd!(sh, "git ls-files -z --cached --others --exclude-standard").read()?;
    for file in files.split('\0').filter(|file| root().join(file).is_file()) {
        sh.write_file(clone.join(file), sh.read_binary_file(file)?)?;
    }
    cmd!(sh, "git -C {clone} add -A").run()?;
    cmd!(sh, "git -C {clone} -c user.name=xtask -c user.email=xtask@localhost commit -q --no-gpg-sign -m snapshot").run()?;
    let url = Value::from(format!("file://{}", clone.display()));
    consume(
        sh,
        &outside.join("from git"),
        &format!("cuda-event = {{ git = {url}, default-features = false }}"),
        sim,
    )
}

/// Every example must be in the package, and build from what the package holds.
fn build_examples(sh: &Shell, package: &Path, patch: &str) -> Result<()> {
    let (features, sources) = (features::without_toolkit(sh)?, sh.read_dir("cuda-event/examples")?);
    let _there = sh.push_dir(package);
    let build =
        cargo(sh, &format!("build -q --examples --no-default-features {features} --config"));
    let built = executables(build.arg(patch))?;
    for source in sources.iter().filter(|path| path.extension().is_some_and(|it| it == "rs")) {
        let name = source.file_stem().unwrap_or_default().to_string_lossy();
        ensure!(built.contains_key(&*name), "the package did not build the example {name}");
    }
    Ok(())
}

/// The program is the README's example.
fn consume(sh: &Shell, dir: &Path, dependencies: &str, sim: &Path) -> Result<()> {
    let readme = sh.read_file("README.md")?;
    let example = readme.split("```rust\n").nth(1).and_then(|rest| rest.split("```").next());
    sh.write_file(dir.join("src/main.rs"), example.context("the README has no example")?)?;
    sh.write_file(
        dir.join("Cargo.toml"),
        format!("[package]\nname = \"user\"\nedition = \"2024\"\n[dependencies]\n{dependencies}\n"),
    )?;
    let toolkit = install::toolkit(sh, MAIN_TOOLKIT)?;
    let _there = sh.push_dir(dir);
    Ok(with_libraries(with_toolkit(cargo(sh, "run -q"), &toolkit), &[sim])?.run()?)
}
