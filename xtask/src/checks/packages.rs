//! Builds and runs programs that depend on this project as users' do, outside the checkout.

use super::installed::{self, Python};
use crate::arch::Arch;
use crate::cargo::{cargo, executables, with_libraries, with_toolkit};
use crate::folders::{root, target_dir};
use crate::install::{self, MAIN_TOOLKIT};
use crate::manifest::{self, CRATES};
use crate::manual::{self, Language};
use crate::python::{self, Abi, PACKAGE};
use crate::{dist, features};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use toml_edit::Value;
use xshell::{Shell, cmd};

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    let version = manifest::read(sh, &["package", "version"])?;
    let scratch = installed::outside()?;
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
    let url = format!("file://{}", clone.display());
    let from_git =
        format!("cuda-event = {{ git = {}, default-features = false }}", Value::from(&url));
    consume(sh, &outside.join("from git"), &from_git, sim)?;

    let interpreter = install::cpython(sh, Arch::Host, "3.12")?;
    let python = || cmd!(sh, "{interpreter}").env("LD_LIBRARY_PATH", sim);
    let wheel = dist::wheel(sh, Arch::Host, Abi::Stable)?;
    let from_wheel = installed::wheel(sh, &python, &wheel)?;
    // The other stages test builds that are not optimised, and have another linker.
    super::command::pytest(sh, &from_wheel.command, sim)?.run()?;
    installed::no_subcommand_is_left_out(sh, &from_wheel.command)?;
    installed::archive(sh, &python, &dist::archive(sh, Arch::Host)?)?;
    let from_git = format!("git+{}#subdirectory={PACKAGE}", url.replace(' ', "%20"));
    for source in [wheel, dist::source(sh)?, from_git.into()] {
        consume_in_python(sh, &python, &source, outside)?;
    }

    let from_cargo = outside.join("from cargo");
    let install = cargo(sh, "install -q --locked --debug cuda-event-run --git");
    // In our folder, Cargo would take older builds of these crates for the repository's.
    install.arg(url).arg("--root").arg(&from_cargo).env_remove("CARGO_TARGET_DIR").run()?;
    installed::subcommands(&python, &from_cargo.join("bin/cuda-event"))
}

/// Installs `source` with pip, and runs the manual's first Python example and every subcommand.
fn consume_in_python(sh: &Shell, python: Python<'_>, source: &Path, outside: &Path) -> Result<()> {
    let example = first_example(sh, "docs/python.md", Language::Python)?;
    let program = format!("{example}print(cuda_event.__version__)");
    let expected = format!(" ms\n{}", manifest::read(sh, &["package", "version"])?);
    let (_there, site) = (sh.push_dir(outside), outside.join("site"));
    // Unoptimised, since only the wheel is shipped as a binary.
    python::pip_install(sh, python(), source, &site)?
        .env("MATURIN_PEP517_ARGS", "--profile dev")
        .env("CARGO_TARGET_DIR", outside.join("target"))
        .run()?;
    let modules = python::with_stand_in(&site)?;
    let printed = python().args(["-c", &program]).env("PYTHONPATH", modules).read()?;
    ensure!(printed.ends_with(&expected), "{} printed {printed:?}", source.display());
    for file in ["py.typed", "_native.pyi"] {
        ensure!(site.join("cuda_event").join(file).exists(), "{} lacks {file}", source.display());
    }
    installed::subcommands(python, &site.join("bin/cuda-event"))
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
    sh.write_file(dir.join("src/main.rs"), first_example(sh, "README.md", Language::Rust)?)?;
    sh.write_file(
        dir.join("Cargo.toml"),
        format!("[package]\nname = \"user\"\nedition = \"2024\"\n[dependencies]\n{dependencies}\n"),
    )?;
    let toolkit = install::toolkit(sh, MAIN_TOOLKIT)?;
    let _there = sh.push_dir(dir);
    Ok(with_libraries(with_toolkit(cargo(sh, "run -q"), &toolkit), &[sim])?.run()?)
}

fn first_example(sh: &Shell, page: &str, language: Language) -> Result<String> {
    let programs = manual::on_page(page, &sh.read_file(page)?);
    let example = programs.into_iter().find(|it| it.language == language);
    Ok(example.with_context(|| format!("{page} has no example in {language:?}"))?.code)
}
