//! Installs the OpenCL drivers that need no GPU, and runs the OpenCL suite on them.

use crate::cargo::{LOADED, cargo, executables, simulated_driver, with_libraries};
use crate::folders::target_dir;
use crate::install::{has_library, system_package};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

/// Intel's CPU runtime and the libraries that it needs, as names and versions of wheels.
const INTEL_WHEELS: [(&str, &str); 3] =
    [("intel_opencl_rt", "2026.2.1"), ("intel_cmplr_lib_rt", "2026.2.1"), ("tbb", "2023.2.0")];
/// Where Debian and Ubuntu put it. Their package does not register it with the loader.
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

/// A driver that only the test run is told about.
struct Driver {
    name: &'static str,
    library: PathBuf,
    /// The folders of the libraries that it needs and the system lacks.
    dependencies: Vec<PathBuf>,
    test_options: &'static [&'static str],
    /// Each test that the driver cannot run, with the reason.
    not_run: &'static [(&'static str, &'static str)],
}

/// Installs PoCL, unless there is some OpenCL driver already.
pub fn install_any_driver(sh: &Shell) -> Result<()> {
    let has_driver = sh.read_dir("/etc/OpenCL/vendors").is_ok_and(|drivers| !drivers.is_empty());
    if has_driver && has_library(sh, "libOpenCL.so.1") {
        return Ok(());
    }
    install_pocl(sh)
}

pub fn install_pocl(sh: &Shell) -> Result<()> {
    if Path::new("/etc/OpenCL/vendors/pocl.icd").is_file() && has_library(sh, "libOpenCL.so.1") {
        return Ok(());
    }
    let packages =
        ["pocl-opencl-icd ocl-icd-libopencl1", "pocl ocl-icd", "pocl ocl-icd", "pocl libOpenCL1"];
    system_package(sh, "PoCL (OpenCL on the CPU)", packages)
}

/// Runs the OpenCL suite on Intel's CPU runtime and on Oclgrind, installing them if need be.
pub fn suite_on_other_drivers(sh: &Shell) -> Result<()> {
    // It brings the loader, which the other two lack.
    install_any_driver(sh)?;
    let sim = simulated_driver(sh, false)?;
    let suite = &executables(cargo(sh, &format!("build -q {LOADED} --test opencl")))?["opencl"];
    if cfg!(target_arch = "x86_64") {
        run_suite(sh, suite, &sim, &intel(sh)?)?;
    } else {
        eprintln!("Not run on Intel's CPU runtime: every test, since it is only for x86-64");
    }
    run_suite(sh, suite, &sim, &oclgrind(sh)?)
}

fn run_suite(sh: &Shell, suite: &Path, sim: &Path, driver: &Driver) -> Result<()> {
    eprintln!("\nThe OpenCL suite on {}", driver.name);
    let vendors = tempfile::tempdir()?;
    sh.write_file(vendors.path().join("only.icd"), format!("{}\n", driver.library.display()))?;
    let tests = cmd!(sh, "{suite} --list").quiet().read()?;
    for (test, reason) in driver.not_run {
        ensure!(tests.contains(&format!("{test}: test")), "there is no test called {test}");
        eprintln!("Not run on {}: {test}, since {reason}", driver.name);
    }
    let run = cmd!(sh, "{suite} -q --exact")
        .args(driver.test_options)
        .args(driver.not_run.iter().flat_map(|(test, _)| ["--skip", test]))
        .env("OCL_ICD_VENDORS", vendors.path())
        .env_remove("OCL_ICD_FILENAMES");
    let folders: Vec<&Path> =
        driver.dependencies.iter().map(PathBuf::as_path).chain([sim]).collect();
    let outcome = with_libraries(run, &folders)?.run();
    outcome.with_context(|| format!("the OpenCL suite failed on {}", driver.name))
}

fn intel(sh: &Shell) -> Result<Driver> {
    let [runtime, compiler, tbb] =
        INTEL_WHEELS.map(|(name, version)| wheel_libraries(sh, name, version));
    Ok(Driver {
        name: "Intel's CPU runtime",
        library: runtime?.join("libintelocl.so"),
        dependencies: vec![compiler?, tbb?],
        test_options: &[],
        not_run: &[],
    })
}

/// Unpacks a wheel under `target/`, and returns its `lib` folder, which `pip install --target`
/// would leave out.
fn wheel_libraries(sh: &Shell, name: &str, version: &str) -> Result<PathBuf> {
    let wheels = sh.create_dir(target_dir().join("wheels"))?;
    let libraries = wheels.join(format!("{name}-{version}-lib"));
    if !libraries.is_dir() {
        // An interrupted download must not look like a finished one.
        let scratch = tempfile::tempdir_in(&wheels)?;
        let _inside = sh.push_dir(scratch.path());
        cmd!(sh, "python3 -m pip download -q --no-deps --only-binary=:all: {name}=={version}")
            .run()
            .with_context(|| format!("could not download {name}; this needs python3 and pip"))?;
        let wheel = sh.read_dir(".")?;
        cmd!(sh, "python3 -m zipfile --extract {wheel...} .").quiet().run()?;
        let unpacked = scratch.path().join(format!("{name}-{version}.data/data/lib"));
        std::fs::rename(unpacked, &libraries)?;
    }
    Ok(libraries)
}

fn oclgrind(sh: &Shell) -> Result<Driver> {
    if !Path::new(OCLGRIND).is_file() {
        // Another system's package might register it, and so change other programs' driver.
        which::which("apt-get")
            .with_context(|| format!("install Oclgrind so that {OCLGRIND} exists"))?;
        system_package(sh, "Oclgrind", ["oclgrind"; 4])?;
    }
    Ok(Driver {
        name: "Oclgrind",
        library: OCLGRIND.into(),
        dependencies: Vec::new(),
        // It has no locks, and the tests also call it directly.
        test_options: &["--test-threads=1"],
        not_run: &[
            (
                "driver_faults::a_queue_without_profiling_gives_no_timestamps",
                "it stamps the commands of every queue",
            ),
            (
                "order_after_failure::another_librarys_earlier_work_is_not_overtaken",
                "polling spins in it while another library's command waits for an unset user event",
            ),
        ],
    })
}
