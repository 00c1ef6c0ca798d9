//! The licences of other people's crates, which a package of our binaries must carry.

use crate::cargo::cargo;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use xshell::Shell;

pub const FILE: &str = "LICENSE-THIRD-PARTY";

const INTRODUCTION: &str = "\
The binaries in this package contain Rust's standard library (MIT OR Apache-2.0), and the crates
below, unchanged. Each stays under its own licence. Its source is at the address that is given, and
is published as the crate of that name and version.

";
const NAMES_OF_NOTICES: [&str; 5] = ["COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE"];

/// Returns a list of the crates that `packages` link, and then each of their notices once.
pub fn text(sh: &Shell, packages: &[&str], triple: &str) -> Result<String> {
    let tree = "tree -q --locked --edges normal,no-proc-macro --prefix none --target";
    let selection = packages.iter().flat_map(|package| ["--package", package]);
    let tree = cargo(sh, tree).arg(triple).args(selection).read()?;
    let metadata = cargo(sh, "metadata -q --locked --format-version 1 --filter-platform");
    let metadata: Value = serde_json::from_str(&metadata.arg(triple).read()?)?;

    let mut text = INTRODUCTION.to_owned();
    let mut crates_by_notice = BTreeMap::<String, Vec<String>>::new();
    for package in metadata["packages"].as_array().context("Cargo listed no packages")? {
        let field = |key: &str| {
            package[key].as_str().with_context(|| format!("{} has no {key}", package["id"]))
        };
        let name = format!("{} v{}", field("name")?, field("version")?);
        // Cargo adds a path to the names of our own crates.
        if !tree.lines().any(|line| line == name) {
            continue;
        }
        writeln!(text, "{name} ({}): {}", field("license")?, field("repository")?)?;
        let notices = notices_beside(sh, field("manifest_path")?.as_ref())?;
        ensure!(!notices.is_empty(), "{name} comes with no licence file");
        for notice in notices {
            crates_by_notice.entry(notice).or_default().push(name.clone());
        }
    }
    for (notice, crates) in crates_by_notice {
        write!(text, "\n{0}\n{1}\n{0}\n\n{notice}\n", "=".repeat(80), crates.join("\n"))?;
    }
    Ok(text)
}

fn notices_beside(sh: &Shell, manifest: &Path) -> Result<Vec<String>> {
    let mut files = sh.read_dir(manifest.with_file_name(""))?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        file.is_file() && NAMES_OF_NOTICES.iter().any(|start| name.starts_with(start))
    });
    files.iter().map(|file| Ok(sh.read_file(file)?.trim_end().into())).collect()
}
