//! `bindings OUT INCLUDE...` writes the bindings of those header folders into the folder `OUT`.

// The build script's own modules, so that both make the same bindings from the same toolkit.
#[path = "../../../cuda-event-sys/build/allowlist.rs"]
mod allowlist;
#[path = "../../../cuda-event-sys/build/generate.rs"]
mod generate;

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let folders: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let (out, include) = folders.split_first().ok_or("usage: bindings OUT INCLUDE...")?;
    for (name, text) in generate::bindings(include, "")? {
        std::fs::write(out.join(name), text)?;
    }
    Ok(())
}
