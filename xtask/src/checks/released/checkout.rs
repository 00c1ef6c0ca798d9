//! A copy of the released commit in which both libraries are replaced by today's.
//!
//! Its `cuda-event` package keeps its tests, examples, features and dev-dependencies, but the
//! library only re-exports today's. So no released program is edited.

use crate::{baseline, root, target_dir};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use toml_edit::{Array, DocumentMut, InlineTable, Item, value};
use xshell::{Shell, cmd};

/// Returns the copy's folder.
pub fn write(sh: &Shell) -> Result<PathBuf> {
    let (commit, dir) = (baseline::released_commit(sh)?, target_dir().join("released"));
    sh.remove_path(&dir)?;
    let _there = sh.push_dir(sh.create_dir(&dir)?);
    let root = root();
    cmd!(sh, "git -C {root} archive {commit} --output {dir}/released.tar").run()?;
    // New times, or Cargo could take these for the files that it built last time.
    cmd!(sh, "tar --touch -xf released.tar").run()?;
    for lock in ["Cargo.lock", "ci/peers/Cargo.lock"] {
        // Today's versions of other crates are built already.
        sh.copy_file(root.join(lock), lock)?;
    }

    sh.remove_path("cuda-event-sys/Cargo.toml")?;
    edit(sh, "Cargo.toml", |manifest| {
        let workspace = &mut manifest["workspace"];
        workspace["members"] = value(Array::from_iter(["cuda-event", "ci/consumer"]));
        // A lock file cannot hold two local packages with one name and version.
        workspace["package"]["version"] = value("0.0.0");
        workspace["dependencies"]["cuda-event-sys"] = todays("cuda-event-sys");
        Some(())
    })?;

    sh.remove_path("cuda-event/src")?;
    sh.write_file("cuda-event/src/lib.rs", "pub use today::*;\n")?;
    edit(sh, "cuda-event/Cargo.toml", |manifest| {
        manifest["dependencies"]["today"] = todays("cuda-event");
        for (feature, enables) in manifest["features"].as_table_mut()?.iter_mut() {
            enables.as_array_mut()?.push(format!("today/{}", feature.get()));
        }
        Some(())
    })?;
    Ok(dir)
}

/// A dependency on this checkout's `package`.
fn todays(package: &str) -> Item {
    let mut dependency = InlineTable::new();
    dependency.insert("package", package.into());
    dependency.insert("path", root().join(package).to_string_lossy().as_ref().into());
    dependency.insert("default-features", false.into());
    value(dependency)
}

fn edit(
    sh: &Shell,
    path: impl AsRef<Path>,
    change: impl FnOnce(&mut DocumentMut) -> Option<()>,
) -> Result<()> {
    let mut manifest = sh.read_file(&path)?.parse()?;
    change(&mut manifest).context("a released manifest has an unexpected form")?;
    Ok(sh.write_file(path, manifest.to_string())?)
}
