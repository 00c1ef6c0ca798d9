//! Checks that each program in the released manual still works, or has an upgrade step.

mod changelog;
mod run;

use crate::folders::{root, target_dir};
use crate::{baseline, features, manual, python};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::path::Path;
use toml_edit::Value;
use xshell::{Shell, cmd};

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    let (released, scratch) = (baseline::released_commit(sh)?, target_dir().join("upgrade"));
    let site = python::install_for_tests(sh)?;
    let _modules = sh.push_env("PYTHONPATH", python::with_stand_in(&site)?);
    let _driver = sh.push_env("LD_LIBRARY_PATH", sim);
    // Today's versions of other crates are built already.
    sh.copy_file("Cargo.lock", sh.create_dir(&scratch)?)?;
    check(sh, &released, &dependencies(sh)?, &scratch)
}

/// What the manual tells its readers to depend on.
fn dependencies(sh: &Shell) -> Result<String> {
    let [safe, sys] = ["cuda-event", "cuda-event-sys"]
        .map(|name| Value::from(root().join(name).to_string_lossy().as_ref()));
    let mut features = features::pure_rust_names(sh)?;
    features.push("cudarc-0_19".into());
    Ok(format!(
        r#"cuda-event = {{ path = {safe}, default-features = false, features = {features:?} }}
cuda-event-sys = {{ path = {sys}, default-features = false }}
cudarc = {{ version = "0.19", default-features = false, features = ["cuda-13000", "dynamic-loading", "nvrtc"] }}
tokio = {{ version = "1", features = ["macros", "rt-multi-thread", "time"] }}
"#
    ))
}

fn check(sh: &Shell, released: &str, dependencies: &str, scratch: &Path) -> Result<()> {
    let programs = manual::programs(sh, released)?;
    ensure!(!programs.is_empty(), "the manual at {released} has no programs");
    let linked = changelog::links_in_new_steps(
        &cmd!(sh, "git show {released}:CHANGELOG.md").read()?,
        &sh.read_file("CHANGELOG.md")?,
    );
    let (on_gpu, programs): (Vec<_>, Vec<_>) = programs.into_iter().partition(needs_real_pytorch);
    let mut failures = {
        let _there = sh.push_dir(scratch);
        run::failures(sh, &programs, dependencies)?
    };
    for program in &on_gpu {
        if !sh.read_file(&program.page).is_ok_and(|today| today.contains(&program.code)) {
            let output =
                "It needs a GPU, whose tests run only the programs of today's page.".into();
            failures.push(run::Failure { program, output });
        }
    }
    let mut missing = BTreeSet::new();
    for run::Failure { program, output } in &failures {
        if linked.contains(&program.link) {
            eprintln!("Broken, with an upgrade step: {}", program.link);
        } else {
            eprintln!("Broken, with no upgrade step: {}\n{output}", program.link);
            missing.insert(program.link.as_str());
        }
    }
    ensure!(
        missing.is_empty(),
        "these programs of the released manual no longer work. Make each work again, or link to it \
         from a new step under `### Upgrading` in CHANGELOG.md:\n{}",
        Vec::from_iter(missing).join("\n")
    );
    let (ran, left, broken) = (programs.len(), on_gpu.len(), failures.len());
    eprintln!("Ran {ran} programs, and left {left} to the GPU's tests. {broken} need their step.");
    Ok(())
}

/// The stand-in has neither modules nor an allocator that knows of captures.
fn needs_real_pytorch(program: &manual::Program) -> bool {
    ["import cuda_event.torch", "graph=True"].iter().any(|it| program.code.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repository::Repository;

    const PAGE: &str = "# Guide
```rust
assert_eq!(library::kept(), 1);
```
## Gone
```rust
library::gone();
```
## Another `result`
```rust
assert_eq!(library::kept(), 2);
```
## Left out
```rust,ignore
a fragment
```
## Python
```python
x = 1
```
## Raises
```python
x.gone()
```
## Continues
```python
assert x == 1
```
";

    #[test]
    fn a_broken_program_fails_the_stage_until_a_step_links_to_it() {
        let repository = Repository::new();
        let sh = &repository.sh;
        sh.write_file("docs/guide.md", PAGE).unwrap();
        sh.write_file("CHANGELOG.md", "# Changelog\n").unwrap();
        repository.git("add -A");
        let released = repository.commit(None);
        // Correcting today's page must not hide that its released programs are broken.
        sh.write_file("docs/guide.md", "# Guide\n").unwrap();
        sh.write_file("library/Cargo.toml", "[package]\nname = 'library'").unwrap();
        sh.write_file("library/src/lib.rs", "pub fn kept() -> u8 { 1 }").unwrap();
        let scratch = sh.create_dir("scratch").unwrap();
        sh.set_var("CARGO_TARGET_DIR", scratch.join("target"));

        let check_with_steps_for = |links: &[&str]| {
            let steps: String = links.iter().map(|link| format!("- See [it]({link}).\n")).collect();
            sh.write_file("CHANGELOG.md", format!("### Upgrading\n{steps}")).unwrap();
            check(sh, &released, "library = { path = '../library' }", &scratch)
        };
        let unlinked = |links: &[&str]| {
            let complaint = check_with_steps_for(links).unwrap_err().to_string();
            complaint.lines().skip(1).map(String::from).collect::<Vec<_>>()
        };
        let broken = ["docs/guide.md#another-result", "docs/guide.md#gone", "docs/guide.md#raises"];
        assert_eq!(unlinked(&[]), broken);
        assert_eq!(unlinked(&["docs/guide.md", broken[1], broken[2]]), [broken[0]]);
        check_with_steps_for(&broken).unwrap();
    }
}
