//! `cargo xtask release`

use crate::cargo::{cargo, with_toolkit};
use crate::checks::{self, Stage};
use crate::folders::target_dir;
use crate::install::{self, MAIN_TOOLKIT};
use crate::manifest::{CRATES, field};
use crate::{baseline, bindings, dist};
use anyhow::{Result, ensure};
use semver::Version;
use std::env::consts::ARCH;
use toml_edit::{DocumentMut, value};
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub struct Options {
    /// Only set this version, and head the changelog's Unreleased section with it
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["against", "publish"], value_parser = parse_version)]
    bump: Option<Version>,
    /// The git revision to compare the API with [default: the released commit and the latest tag]
    #[arg(long, value_name = "REVISION")]
    against: Option<String>,
    /// After the checks, publish both crates
    #[arg(long)]
    publish: bool,
}

fn parse_version(text: &str) -> Result<Version, semver::Error> {
    text.trim().trim_start_matches('v').parse()
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    if let Some(version) = &options.bump {
        let (manifest, changelog) =
            bumped(&sh.read_file("Cargo.toml")?, &sh.read_file("CHANGELOG.md")?, version)?;
        sh.write_file("Cargo.toml", manifest)?;
        sh.write_file("CHANGELOG.md", changelog)?;
        cargo(sh, "update -q --workspace").run()?;
        return Ok(cargo(sh, "update -q --manifest-path ci/peers/Cargo.toml --workspace").run()?);
    }
    ensure!(ARCH == "x86_64", "a release is built on x86-64, for both processors");
    let baselines = match &options.against {
        Some(revision) => vec![baseline::commit_of(sh, revision)?],
        None => baseline::releases(sh)?,
    };
    let changes = cmd!(sh, "git status --porcelain").read()?;
    ensure!(changes.is_empty(), "commit or remove these changes first:\n{changes}");
    let version = consistent_version(&sh.read_file("Cargo.toml")?, &sh.read_file("CHANGELOG.md")?)?;
    bindings::run(sh, true)?;
    for baseline in &baselines {
        public_api(sh, baseline)?;
    }
    sh.remove_path(dist::folder())?;
    checks::run(sh, &[Stage::Targets, Stage::FreeThreaded, Stage::Packages, Stage::Arm])?;
    eprintln!("The wheels, their source and the archives are in {}.", dist::folder().display());
    if !options.publish {
        eprintln!("{version} is ready. Nothing was published: add --publish for that.");
        return Ok(());
    }
    let toolkit = install::toolkit(sh, MAIN_TOOLKIT)?;
    for name in CRATES {
        with_toolkit(cargo(sh, &format!("publish -p {name}")), &toolkit).run()?;
    }
    Ok(cmd!(sh, "git tag").arg(format!("v{version}")).run()?)
}

fn consistent_version(manifest: &str, changelog: &str) -> Result<Version> {
    let manifest = manifest.parse()?;
    let (version, required) = (
        field(&manifest, &["package", "version"])?,
        field(&manifest, &["dependencies", "cuda-event-sys", "version"])?,
    );
    ensure!(
        required == format!("={version}"),
        "the version is {version}, but cuda-event-sys is required at {required}"
    );
    let newest = changelog.split("\n## ").nth(1).unwrap_or_default().trim();
    let (heading, notes) = newest.split_once('\n').unwrap_or((newest, ""));
    ensure!(
        heading.trim() == version && !notes.is_empty(),
        "CHANGELOG.md must begin with notes under `## {version}`; see --bump"
    );
    Ok(version.parse()?)
}

fn bumped(manifest: &str, changelog: &str, version: &Version) -> Result<(String, String)> {
    let mut manifest: DocumentMut = manifest.parse()?;
    let current: Version = field(&manifest, &["package", "version"])?.parse()?;
    ensure!(*version > current, "{version} is not newer than {current}");
    ensure!(
        changelog.contains("\n## Unreleased"),
        "first describe the changes in CHANGELOG.md, under `## Unreleased`"
    );
    manifest["workspace"]["package"]["version"] = value(version.to_string());
    manifest["workspace"]["dependencies"]["cuda-event-sys"]["version"] =
        value(format!("={version}"));
    Ok((manifest.to_string(), changelog.replacen("\n## Unreleased", &format!("\n## {version}"), 1)))
}

fn public_api(sh: &Shell, baseline: &str) -> Result<()> {
    let tools = target_dir().join("tools");
    if !sh.path_exists(tools.join("bin/cargo-semver-checks")) {
        eprintln!("Installing cargo-semver-checks into {}", tools.display());
        cmd!(sh, "cargo install -q --locked --debug cargo-semver-checks@0.51.0 --root {tools}")
            .env_remove("CARGO_TARGET_DIR")
            .run()?;
    }
    // The tool reads from the two versions whether a break is allowed.
    let check = "semver-checks --only-explicit-features --baseline-rev".split_whitespace();
    for (name, features) in CRATES.into_iter().zip([None, Some("--features=opencl,serde,trace")]) {
        let check = check.clone();
        cmd!(sh, "{tools}/bin/cargo-semver-checks {check...} {baseline} -p {name} {features...}")
            .env_remove("CARGO_TARGET_DIR")
            .run()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = "[workspace.package]\nversion = \"0.1.0\"\n\
        [workspace.dependencies]\ncuda-event-sys = { path = \"x\", version = \"=0.1.0\" }\n";
    const CHANGELOG: &str = "# Changelog\n\n## Unreleased\n\n- New.\n\n## 0.1.0\n\n- First.\n";

    #[test]
    fn a_bump_leaves_everything_consistent() {
        let version = parse_version(" v0.2.0 ").unwrap();
        let (manifest, changelog) =
            bumped(MANIFEST, &CHANGELOG.replace('\n', "\r\n"), &version).unwrap();
        assert_eq!(consistent_version(&manifest, &changelog).unwrap(), Version::new(0, 2, 0));
    }

    #[test]
    fn each_inconsistency_is_named() {
        let complaint = |manifest: &str, changelog: &str| {
            consistent_version(manifest, changelog).unwrap_err().to_string()
        };
        assert!(complaint(MANIFEST, CHANGELOG).contains("## 0.1.0"));
        assert!(complaint(MANIFEST, "# Changelog\n\n## 0.1.0\n").contains("notes"));
        assert!(complaint(&MANIFEST.replace("=0.1.0", "=0.0.9"), CHANGELOG).contains("=0.0.9"));
        assert!(
            bumped(MANIFEST, CHANGELOG, &Version::new(0, 1, 0))
                .unwrap_err()
                .to_string()
                .contains("not newer")
        );
        assert!(
            bumped(MANIFEST, "", &Version::new(1, 0, 0))
                .unwrap_err()
                .to_string()
                .contains("Unreleased")
        );
    }

    #[test]
    fn the_projects_own_files_agree() {
        let manifest: DocumentMut = include_str!("../../Cargo.toml").parse().unwrap();
        let version = field(&manifest, &["package", "version"]).unwrap();
        assert!(
            include_str!("../../CHANGELOG.md").lines().any(|line| line == format!("## {version}"))
        );
    }
}
