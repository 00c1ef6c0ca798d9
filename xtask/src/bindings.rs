//! `cargo xtask bindgen`

use crate::cargo::cargo;
use crate::install;
use anyhow::{Result, ensure};
use std::path::Path;
use xshell::Shell;

pub fn run(sh: &Shell, check: bool) -> Result<()> {
    install::libclang(sh)?;
    let (toolkit, out) = (install::toolkit(sh, install::NEWEST_TOOLKIT)?, tempfile::tempdir()?);
    cargo(sh, "run -q -p bindings --").arg(out.path()).args(&toolkit.include).run()?;
    for generated in sh.read_dir(out.path())? {
        let path = Path::new("cuda-event-sys/src/bindings").join(generated.strip_prefix(&out)?);
        let text = sh.read_file(generated)?;
        if check {
            let is_current = sh.read_file(&path)? == text;
            ensure!(is_current, "{} is stale: run `cargo xtask bindgen`", path.display());
        } else {
            sh.write_file(&path, text)?;
        }
    }
    eprintln!("The bindings match CUDA {}.", toolkit.version);
    Ok(())
}
