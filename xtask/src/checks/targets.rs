//! Compiles for other platforms, with their toolkits, and with the oldest Rust that we support.

use crate::arch::Arch;
use crate::cargo::{cargo, with_toolkit};
use crate::folders::target_dir;
use crate::install::{self, MAIN_TOOLKIT};
use crate::target::Target;
use crate::{features, manifest};
use anyhow::Result;
use xshell::{Shell, cmd};

struct Platform {
    triple: &'static str,
    target: Target<'static>,
    /// Its name in the names of wheels.
    wheel_tag: &'static str,
}

const PLATFORMS: [Platform; 2] = [
    Platform {
        triple: "x86_64-pc-windows-msvc",
        target: Target { arch: "x86_64", os: "windows" },
        wheel_tag: "win_amd64",
    },
    Platform {
        triple: "aarch64-unknown-linux-gnu",
        target: Target { arch: "aarch64", os: "linux" },
        wheel_tag: "manylinux2014_aarch64",
    },
];

pub fn run(sh: &Shell) -> Result<()> {
    // The build script compiles a stub of libcuda, which the wheels lack.
    install::cross_tools(sh, Arch::Arm)?;
    let features = features::pure_rust(sh)?;
    for Platform { triple, target, wheel_tag } in PLATFORMS {
        cmd!(sh, "rustup target add {triple}").run()?;
        let toolkit = install::toolkit_for(sh, MAIN_TOOLKIT, target, Some(wheel_tag))?;
        for flags in ["", &features] {
            let check = || cargo(sh, &format!("check -q -p cuda-event --target {triple} {flags}"));
            with_toolkit(check(), &toolkit).run()?;
            check().arg("--no-default-features").run()?;
        }
    }
    oldest_rust(sh)
}

fn oldest_rust(sh: &Shell) -> Result<()> {
    let oldest = manifest::read(sh, &["package", "rust-version"])?;
    let toolkit = install::toolkit(sh, MAIN_TOOLKIT)?;
    let features = features::pure_rust(sh)?;
    let packages = ["--package=cuda-event", "--package=cuda-event-run"];
    let programs = install::rust(sh, &oldest)?;
    let check = cmd!(sh, "{programs}/cargo check -q {packages...} {features}")
        .env("RUSTC", programs.join("rustc"))
        .env("CARGO_TARGET_DIR", target_dir().join("msrv"));
    Ok(with_toolkit(check, &toolkit).run()?)
}
