//! Formatters and linters.

use crate::cargo::{LOADED, cargo, with_toolkit};
use crate::folders::target_dir;
use crate::install::{self, MAIN_TOOLKIT};
use crate::python::PACKAGE;
use crate::{features, peers};
use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

/// rustfmt and clippy, on all that builds with Rust alone.
pub fn quick(sh: &Shell) -> Result<()> {
    cargo(sh, "fmt --all --check").run()?;
    cargo(sh, "fmt --manifest-path ci/peers/Cargo.toml --all --check").run()?;
    cargo(sh, "fmt --manifest-path examples/candle/Cargo.toml --check").run()?;
    let packages = "--workspace --exclude bindings --exclude cuda-event-py";
    let features = features::pure_rust(sh)?;
    Ok(clippy(sh, &format!("{packages} --all-targets --no-default-features {features}")).run()?)
}

pub fn run(sh: &Shell) -> Result<()> {
    quick(sh)?;
    let (toolkit, features) = (install::toolkit(sh, MAIN_TOOLKIT)?, features::without_toolkit(sh)?);
    let linked = format!("--workspace --all-targets {features} --features consumer/link");
    with_toolkit(clippy(sh, &linked), &toolkit).run()?;
    clippy(sh, &format!("{LOADED} --lib --profile test")).args(["--cfg", "loom"]).run()?;
    each_feature_alone(sh)?;
    docs_rs(sh, &features)?;
    scripts(sh)
}

/// Builds the API documentation as docs.rs does: with no toolkit, and with nightly's feature labels.
fn docs_rs(sh: &Shell, features: &str) -> Result<()> {
    // Some build scripts watch `RUSTC_BOOTSTRAP`, so sharing a folder would rebuild them each time.
    let dir = target_dir().join("docs-rs");
    cargo(sh, &format!("doc -q --no-deps -p cuda-event -p cuda-event-sys {features}"))
        .envs([("DOCS_RS", "1"), ("CUDA_PATH", "/no/toolkit"), ("RUSTC_BOOTSTRAP", "cuda_event")])
        .env("RUSTDOCFLAGS", "--cfg docsrs -D warnings")
        .env("CARGO_TARGET_DIR", &dir)
        .run()?;
    let page = sh.read_file(dir.join("doc/cuda_event/opencl/index.html"))?;
    ensure!(page.contains("crate feature"), "the docs do not say which feature an item needs");
    Ok(())
}

fn clippy<'a>(sh: &'a Shell, arguments: &str) -> Cmd<'a> {
    cargo(sh, &format!("clippy -q {arguments} -- -D warnings"))
}

fn each_feature_alone(sh: &Shell) -> Result<()> {
    let bare = "-p cuda-event --no-default-features";
    clippy(sh, bare).run()?;
    let toolkit = install::toolkit(sh, MAIN_TOOLKIT)?;
    for feature in features::all(sh)? {
        let alone = format!("{bare} --features {feature}");
        match feature.as_str() {
            // cudarc builds only once its user has chosen a CUDA version and a linking mode.
            "cudarc-0_19" => {
                clippy(sh, &format!("{alone},{feature}/cuda-13000,{feature}/dynamic-loading"))
            }
            "cuda-core-0_5" => peers::with_whole_toolkit(sh, clippy(sh, &alone))?,
            _ => with_toolkit(clippy(sh, &alone), &toolkit),
        }
        .run()?;
    }
    Ok(())
}

fn scripts(sh: &Shell) -> Result<()> {
    let tools = install::linters(sh)?;
    let (python, shell) = (&files(sh, "*.py")?, files(sh, "*.sh")?);
    cmd!(sh, "{tools}/ruff format --no-cache --check {python...}").run()?;
    cmd!(sh, "{tools}/ruff check --no-cache {python...}").run()?;
    // The `python` stage checks the types of these, since it can resolve their imports.
    let needs_package = |file: &str| file.starts_with(PACKAGE) || file.starts_with("bench/python");
    let others = python.iter().filter(|file| !needs_package(file) && !file.contains("/tests/"));
    cmd!(sh, "{tools}/ty check --ignore unresolved-import {others...}").run()?;
    Ok(cmd!(sh, "{tools}/shellcheck .ci/run {shell...}").run()?)
}

/// The project's files that match `pattern`, committed or not.
fn files(sh: &Shell, pattern: &str) -> Result<Vec<String>> {
    let listing =
        cmd!(sh, "git ls-files -z --cached --others --exclude-standard {pattern}").read()?;
    Ok(listing.split_terminator('\0').filter(|file| sh.path_exists(file)).map(Into::into).collect())
}
