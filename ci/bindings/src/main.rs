//! `bindings OUT INCLUDE...` generates the committed code from those header folders. It writes each
//! file under `OUT`, at its path in the repository.

// The build script's own modules, so that both make the same bindings from the same toolkit.
#[path = "../../../cuda-event-sys/build/allowlist.rs"]
mod allowlist;
#[path = "../../../cuda-event-sys/build/generate.rs"]
mod generate;

mod effects;
mod wrappers;

use std::path::PathBuf;
use wrappers::Result;

fn main() -> Result<()> {
    let folders: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let (out, include) = folders.split_first().ok_or("usage: bindings OUT INCLUDE...")?;
    for (folder, files) in [
        ("cuda-event-sys/src/bindings", generate::bindings(include, "")?),
        ("cuda-event-run/src", wrappers::files(include)?),
    ] {
        for (name, text) in files {
            let path = out.join(folder).join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(out))?;
            std::fs::write(&path, text)?;
            println!("{folder}/{name}");
        }
    }
    Ok(())
}
