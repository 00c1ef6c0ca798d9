//! Finds the releases that today's code is compared with.

use crate::manifest;
use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// The commit that the workspace's metadata names.
pub fn released_commit(sh: &Shell) -> Result<String> {
    let named = manifest::read(sh, &["metadata", "released-commit"])
        .context("there is no release to compare with")?;
    commit_of(sh, &named).context(
        "this checkout lacks the released commit; in a shallow clone, run `git fetch --unshallow`",
    )
}

/// The released commit and the latest version tag. Neither stands for the other: the commit can be
/// older than the tag, or newer and already incompatible with it.
pub fn releases(sh: &Shell) -> Result<Vec<String>> {
    let mut commits = vec![released_commit(sh)?];
    let tags = cmd!(sh, "git tag --list v[0-9]* --merged HEAD").quiet().read()?;
    if let Some(tag) = tags.lines().max_by_key(|tag| tag[1..].parse::<semver::Version>().ok()) {
        commits.push(commit_of(sh, tag)?);
    }
    commits.dedup();
    Ok(commits)
}

pub fn commit_of(sh: &Shell, revision: &str) -> Result<String> {
    cmd!(sh, "git rev-parse -q --verify --end-of-options")
        .arg(format!("{revision}^{{commit}}"))
        .read()
        .ok()
        .with_context(|| format!("{revision:?} is not a git revision"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repository::Repository;

    #[test]
    fn the_latest_version_tag_counts_beside_the_released_commit() {
        let repository = Repository::new();
        let first = repository.commit(Some("vendored"));
        repository.name_as_released(&first);
        assert_eq!(releases(&repository.sh).unwrap(), [&*first]);

        repository.commit(Some("v0.9.0"));
        repository.commit(Some("v0.10.0-rc.1"));
        let tagged = repository.commit(Some("v0.10.0"));
        let later = repository.commit(None);
        assert_eq!(releases(&repository.sh).unwrap(), [&*first, &tagged]);
        repository.name_as_released(&later);
        assert_eq!(releases(&repository.sh).unwrap(), [&*later, &tagged]);
        repository.name_as_released(&tagged);
        assert_eq!(releases(&repository.sh).unwrap(), [tagged]);
    }

    #[test]
    fn a_missing_baseline_is_refused() {
        let repository = Repository::new();
        repository.commit(None);
        let complaint = || format!("{:#}", releases(&repository.sh).unwrap_err());
        repository.sh.write_file("Cargo.toml", "[workspace]").unwrap();
        assert!(complaint().contains("workspace.metadata.released-commit"));
        repository.name_as_released(&"1".repeat(40));
        assert!(complaint().contains("git fetch --unshallow"));
    }
}
