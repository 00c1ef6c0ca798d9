//! Runs programs for aarch64 under qemu, on the simulated driver. `ci/arm` has the other parts.

use crate::arch::Arch;
use crate::cargo::cargo;
use crate::folders::{root, target_dir};
use crate::install;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use xshell::{Cmd, Shell, cmd};

pub struct Emulator {
    script: PathBuf,
    /// qemu looks here first for each file that a program opens.
    system: PathBuf,
    driver: PathBuf,
    /// A `PATH` on which `cc` compiles for Arm.
    path: OsString,
}

impl Emulator {
    pub fn install(sh: &Shell) -> Result<Self> {
        install::cross_tools(sh, Arch::Arm)?;
        if which::which("qemu-aarch64-static").is_err() {
            install::system_package(sh, "qemu", ["qemu-user-static"; 4])?;
        }
        let (compiler, system) = (Arch::Arm.c_compiler(), target_dir().join("arm"));
        sh.remove_path(&system)?;
        let [bin, driver] = ["tools", "sim"].map(|name| sh.create_dir(system.join(name)));
        let (bin, driver) = (bin?, driver?);

        let loader = cmd!(sh, "{compiler} -print-file-name=ld-linux-aarch64.so.1").read()?;
        symlink(Path::new(&loader).with_file_name(""), system.join("lib"))?;
        cmd!(
            sh,
            "{compiler} -Wall -Werror -O2 -shared -fPIC ci/arm/qemu_gaps.c -o {system}/qemu_gaps.so"
        )
        .run()?;
        sh.write_file(system.join("etc/ld.so.preload"), "/qemu_gaps.so")?;

        symlink(which::which(compiler)?, bin.join("cc"))?;
        let inherited = sh.var_os("PATH").unwrap_or_default();
        let folders = [bin].into_iter().chain(std::env::split_paths(&inherited));
        let path = std::env::join_paths(folders)?;

        let emulator = Self { script: root().join("ci/arm/emulate.sh"), system, driver, path };
        emulator.cargo(sh, "build -q -p cuda-sim").run()?;
        let built = target_dir().join(Arch::Arm.triple()).join("debug/libcuda_sim.so");
        sh.copy_file(built, emulator.driver.join("libcuda.so.1"))?;
        let trial = emulator.run(sh, "true".as_ref()).run();
        trial.context(
            "the emulator needs Linux 6.7 or later, and the right to make a user namespace",
        )?;
        Ok(emulator)
    }

    pub fn run<'a>(&self, sh: &'a Shell, program: &Path) -> Cmd<'a> {
        let script = &self.script;
        self.with_variables(cmd!(sh, "{script} {program}")).env("PATH", &self.path)
    }

    /// Returns a Cargo that builds for Arm, and runs tests under the emulator.
    pub fn cargo<'a>(&self, sh: &'a Shell, arguments: &str) -> Cmd<'a> {
        self.with_variables(cargo(sh, arguments).arg("--target").arg(Arch::Arm.triple()))
            .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", Arch::Arm.c_compiler())
            .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", "ci/arm/emulate.sh")
    }

    fn with_variables<'a>(&self, command: Cmd<'a>) -> Cmd<'a> {
        // The default processor signs each return address, which is slow to emulate.
        let command = command.env("QEMU_CPU", "neoverse-n1");
        command.env("QEMU_LD_PREFIX", &self.system).env("LD_LIBRARY_PATH", &self.driver)
    }
}
