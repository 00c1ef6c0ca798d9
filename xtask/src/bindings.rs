//! `cargo xtask bindgen`

use crate::{generate, install};
use anyhow::{Result, anyhow, ensure};
use xshell::Shell;

pub fn run(sh: &Shell, check: bool) -> Result<()> {
    install::libclang(sh)?;
    let toolkit = install::toolkit(sh, install::MAIN_TOOLKIT)?;
    for (name, text) in generate::bindings(&toolkit.include, "").map_err(|error| anyhow!(error))? {
        let path = format!("cuda-event-sys/src/bindings/{name}");
        if check {
            ensure!(sh.read_file(&path)? == text, "{path} is stale: run `cargo xtask bindgen`");
        } else {
            sh.write_file(&path, text)?;
        }
    }
    eprintln!("The bindings match CUDA {}.", toolkit.version);
    Ok(())
}
