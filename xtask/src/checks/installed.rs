//! Checks of a package that is installed outside the checkout.

use crate::folders::root;
use crate::glibc::{self, Unwinder};
use crate::python::{self, PACKAGE, PLAIN_TESTS, PYTEST, UVLOOP};
use crate::{command, notices};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

/// Starts an interpreter that has pip and pytest, and that finds the simulated driver.
pub type Python<'a> = &'a dyn Fn() -> Cmd<'a>;

/// Each subcommand, with one of its tests that reads Python's frames.
const SUBCOMMANDS: [(&str, &str, &str); 5] = [
    ("run", "test_faults.py", "test_a_graph_is_named_by_the_line_that_launched_it"),
    ("profile", "test_profile_command.py", "test_skip_leaves_out_the_time_after_the_first_launch"),
    (
        "find-races",
        "test_find_races.py",
        "test_the_python_line_is_named_and_the_last_line_repeats_the_failure",
    ),
    (
        "status",
        "test_status.py",
        "test_it_shows_the_stream_and_the_thread_that_waits_and_leaves_nothing",
    ),
    ("explain", "test_reports.py", "test_a_lone_process_gives_its_own_report_and_keeps_it"),
];

/// Makes a folder outside the checkout, with a space in its name.
pub fn outside() -> Result<TempDir> {
    Ok(tempfile::Builder::new().prefix("cuda event ").tempdir()?)
}

/// A package that is installed until this is dropped.
pub struct Installed {
    pub command: PathBuf,
    _folder: TempDir,
}

/// Installs a released wheel, and tests its module and its command.
pub fn wheel(sh: &Shell, python: Python<'_>, wheel: &Path) -> Result<Installed> {
    let folder = outside()?;
    let site = folder.path();
    python::pip_install(sh, python(), wheel, site)?.arg(UVLOOP).run()?;
    let module = file_in(sh, &site.join("cuda_event"), "_native.", ".so")?;
    glibc::check(sh, &module, Unwinder::System)?;
    let metadata = file_in(sh, site, "cuda_event-", ".dist-info")?;
    let command = site.join("bin/cuda-event");
    released_command(sh, python, &command, &metadata.join("licenses"))?;

    let _there = sh.push_dir(root().join(PACKAGE));
    // Free-threaded Python warns as it turns the GIL back on, for a module that needs it.
    python().env("PYTHONPATH", site).args(["-Werror", "-c", "import cuda_event"]).run()?;
    python().env("PYTHONPATH", site).args(PYTEST).args(PLAIN_TESTS).run()?;
    Ok(Installed { command, _folder: folder })
}

/// Unpacks a released archive, and tests its command.
pub fn archive(sh: &Shell, python: Python<'_>, archive: &Path) -> Result<Installed> {
    let folder = outside()?;
    cmd!(sh, "tar -xzf {archive} --strip-components=1 -C").arg(folder.path()).run()?;
    let command = folder.path().join("cuda-event");
    released_command(sh, python, &command, folder.path())?;
    Ok(Installed { command, _folder: folder })
}

fn released_command(sh: &Shell, python: Python<'_>, command: &Path, licences: &Path) -> Result<()> {
    glibc::check(sh, command, Unwinder::Own)?;
    let notices = sh.read_file(licences.join(notices::FILE))?;
    for part in
        ["(CDDL-1.0): https://github.com/jonhoo/inferno", "DISTRIBUTION LICENSE Version 1.0"]
    {
        ensure!(notices.contains(part), "the notices in {} lack {part:?}", licences.display());
    }
    subcommands(python, command)
}

pub fn subcommands(python: Python<'_>, command: &Path) -> Result<()> {
    let folder = root().join(command::PACKAGE).join("tests");
    let tests = SUBCOMMANDS.map(|(_, file, test)| folder.join(format!("{file}::{test}")));
    Ok(python().args(PYTEST).args(tests).env("CUDA_EVENT_COMMAND", command).run()?)
}

/// Fails if the command has gained a subcommand that [`subcommands`] does not try.
pub fn no_subcommand_is_left_out(sh: &Shell, command: &Path) -> Result<()> {
    let help = cmd!(sh, "{command} --help").read()?;
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = lines.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").collect();
    ensure!(names == SUBCOMMANDS.map(|(name, ..)| name), "{} must list {names:?}", file!());
    Ok(())
}

fn file_in(sh: &Shell, folder: &Path, start: &str, end: &str) -> Result<PathBuf> {
    let is_it = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(start) && name.ends_with(end)
    };
    let found = sh.read_dir(folder)?.into_iter().find(is_it);
    found.with_context(|| format!("{} has no {start}*{end}", folder.display()))
}
