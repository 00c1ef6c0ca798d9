//! `cargo xtask bindgen`

use crate::cargo::cargo;
use crate::install;
use anyhow::{Result, ensure};
use xshell::Shell;

pub fn run(sh: &Shell, check: bool) -> Result<()> {
    install::libclang(sh)?;
    let (toolkit, out) = (install::toolkit(sh, install::NEWEST_TOOLKIT)?, tempfile::tempdir()?);
    let generate = cargo(sh, "run -q -p bindings --").arg(out.path()).args(&toolkit.include);
    for path in generate.read()?.lines() {
        let text = sh.read_file(out.path().join(path))?;
        if check {
            let is_current = sh.read_file(path)? == text;
            ensure!(is_current, "{path} is stale: run `cargo xtask bindgen`");
        } else {
            sh.write_file(path, text)?;
        }
    }
    eprintln!("The bindings and wrappers match CUDA {}.", toolkit.version);
    Ok(())
}
