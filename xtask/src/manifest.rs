//! Reads the project's manifests.

use anyhow::{Context, Result};
use toml_edit::DocumentMut;
use xshell::Shell;

/// The crates that are published, in order.
pub const CRATES: [&str; 2] = ["cuda-event-sys", "cuda-event"];

/// The same as [`field`], from the workspace's own manifest.
pub fn read(sh: &Shell, path: &[&str]) -> Result<String> {
    field(&sh.read_file("Cargo.toml")?.parse()?, path)
}

/// The string at `path` under `[workspace]`.
pub fn field(manifest: &DocumentMut, path: &[&str]) -> Result<String> {
    let item = path.iter().try_fold(&manifest["workspace"], |item, key| item.get(key));
    Ok(item
        .and_then(|item| item.as_str())
        .with_context(|| format!("Cargo.toml has no workspace.{}", path.join(".")))?
        .into())
}
