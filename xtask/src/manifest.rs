//! Reads the project's manifests.

use anyhow::{Context, Result};
use toml_edit::DocumentMut;

/// The string at `path` under `[workspace]`.
pub fn field(manifest: &DocumentMut, path: &[&str]) -> Result<String> {
    let item = path.iter().try_fold(&manifest["workspace"], |item, key| item.get(key));
    Ok(item
        .and_then(|item| item.as_str())
        .with_context(|| format!("Cargo.toml has no workspace.{}", path.join(".")))?
        .into())
}
