//! The build for aarch64, under an emulator.

use super::installed;
use crate::arch::Arch;
use crate::emulator::Emulator;
use crate::python::{Abi, FREE_THREADED, PYTEST};
use crate::{command, dist, features, install};
use anyhow::Result;
use std::env::consts::ARCH;
use std::path::Path;
use xshell::Shell;

/// The command's tests of what depends on the processor. All its tests would take ten minutes.
const COMMAND_TESTS: [&str; 6] = [
    "test_faults.py",
    "test_loading.py",
    "test_python_frames.py",
    "test_random_programs.py",
    "test_start.py::test_it_exports_only_its_hooks",
    "test_start.py::test_the_file_works_alone_anywhere_and_through_a_link",
];
/// These run the host's shell under the command, and an Arm library cannot be loaded into that.
const NEED_A_SHELL: &str = "a_script_chooses or quota or a_compiler_can_link or lost_the_preload \
                            or the_driver_is_in_another_place";
/// The command has the layout of each version's frames until 3.12. Later ones publish theirs.
const PYTHONS: [&str; 4] = ["3.10", "3.11", "3.12", FREE_THREADED];

pub fn run(sh: &Shell) -> Result<()> {
    if ARCH == Arch::Arm.name() {
        eprintln!("Not run under the emulator: every test, since the other stages run on Arm here");
        return Ok(());
    }
    let emulator = Emulator::install(sh)?;
    let packages = "-p cuda-event -p cuda-event-run --no-default-features";
    let suites = "--lib --test cuda --test sim --test tokio";
    let features = features::pure_rust(sh)?;
    emulator.cargo(sh, &format!("test -q {packages} {features} {suites}")).run()?;

    let pythons = PYTHONS.map(|version| install::cpython(sh, Arch::Arm, version));
    let pythons = pythons.into_iter().collect::<Result<Vec<_>>>()?;
    let with_gil = || emulator.run(sh, &pythons[2]);
    let free_threaded = || emulator.run(sh, &pythons[3]);
    installed::wheel(sh, &with_gil, &dist::wheel(sh, Arch::Arm, Abi::Stable)?)?;
    installed::wheel(sh, &free_threaded, &dist::wheel(sh, Arch::Arm, Abi::FreeThreaded)?)?;
    let from_archive = installed::archive(sh, &with_gil, &dist::archive(sh, Arch::Arm)?)?;

    let folder = Path::new(command::PACKAGE).join("tests");
    Ok(with_gil()
        .args(PYTEST)
        .args(COMMAND_TESTS.map(|tests| folder.join(tests)))
        .args(["-k", &format!("not ({NEED_A_SHELL})")])
        .env("CUDA_EVENT_COMMAND", &from_archive.command)
        .env("CUDA_EVENT_PYTHONS", std::env::join_paths(&pythons)?)
        .run()?)
}
