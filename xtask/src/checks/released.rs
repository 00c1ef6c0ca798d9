//! Runs the released commit's own tests and examples against today's crates.

mod checkout;

use super::loaded::EXAMPLES_ON_SIM;
use crate::cargo::{cargo, executables, with_libraries, with_toolkit};
use crate::install::{self, MAIN_TOOLKIT};
use crate::peers::peers;
use anyhow::{Context, Result, ensure};
use std::path::Path;
use toml_edit::DocumentMut;
use xshell::{Shell, cmd};

const OUTDATED: &str = "ci/released/outdated.toml";

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    let (outdated, released) = (sh.read_file(OUTDATED)?.parse()?, checkout::write(sh)?);
    let _there = sh.push_dir(released.join("cuda-event"));
    let suites = ["cuda", "opencl", "sim"];
    let build =
        cargo(sh, "build -q --no-default-features --features opencl,serde,trace --examples");
    let programs = executables(build.args(suites.map(|suite| format!("--test={suite}"))))?;
    for suite in suites {
        run_suite(sh, &programs[suite], &skipped(&outdated, suite)?, sim)?;
    }
    for example in EXAMPLES_ON_SIM.map(|name| &programs[name]) {
        with_libraries(cmd!(sh, "{example}"), &[sim])?.run()?;
    }

    let _there = sh.push_dir(released.join("ci/consumer"));
    let manual = cargo(sh, "test -q --doc --features cuda-event/opencl,cuda-event/trace");
    with_libraries(manual, &[sim])?.run()?;
    let toolkit = install::toolkit(sh, MAIN_TOOLKIT)?;
    let linked = with_toolkit(cargo(sh, "test -q --features link --tests"), &toolkit);
    Ok(with_libraries(linked, &[sim, &toolkit.lib])?.run()?)
}

/// The released programs that use other CUDA crates.
pub fn with_peers(sh: &Shell, sim: &Path) -> Result<()> {
    let outdated = sh.read_file(OUTDATED)?.parse()?;
    let _there = sh.push_dir(checkout::write(sh)?);
    let programs = executables(peers(sh, "build -q --bins --examples --test owners")?)?;
    run_suite(sh, &programs["owners"], &skipped(&outdated, "owners")?, sim)?;
    for example in ["cudarc", "cuda_core"].map(|name| &programs[name]) {
        with_libraries(cmd!(sh, "{example}"), &[sim])?.run()?;
    }
    Ok(())
}

struct Skipped<'a> {
    test: &'a str,
    reason: &'a str,
}

fn skipped<'a>(outdated: &'a DocumentMut, suite: &str) -> Result<Vec<Skipped<'a>>> {
    let tests = outdated.get(suite).and_then(|tests| tests.as_table());
    let tests = tests.with_context(|| format!("{OUTDATED} has no [{suite}]"))?.iter();
    tests
        .map(|(test, reason)| {
            let reason = reason.as_str().filter(|reason| !reason.trim().is_empty());
            let reason =
                reason.with_context(|| format!("{OUTDATED} gives no reason for {test}"))?;
            Ok(Skipped { test, reason })
        })
        .collect()
}

fn run_suite(sh: &Shell, suite: &Path, skipped: &[Skipped<'_>], sim: &Path) -> Result<()> {
    let listing = with_libraries(cmd!(sh, "{suite} --list"), &[sim])?.read()?;
    let mut command = cmd!(sh, "{suite} -q --exact --test-threads=1");
    for Skipped { test, reason } in skipped {
        ensure!(
            listing.lines().any(|line| line.strip_suffix(": test") == Some(test)),
            "{OUTDATED} lists {test}, which that suite of the release does not have"
        );
        eprintln!("Not run, as outdated: {test}: {reason}");
        command = command.args(["--skip", test]);
    }
    Ok(with_libraries(command, &[sim])?.run()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outdated_test_needs_a_reason() {
        let outdated = "[cuda]\n'a::b' = 'it was wrong'\n[sim]\n'c::d' = ' '".parse().unwrap();
        let [Skipped { test, reason }] = skipped(&outdated, "cuda").unwrap()[..] else { panic!() };
        assert_eq!((test, reason), ("a::b", "it was wrong"));
        let complaint = skipped(&outdated, "sim").err().unwrap().to_string();
        assert!(complaint.contains("no reason for c::d"), "{complaint}");
    }
}
