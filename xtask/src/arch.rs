//! The processors that binaries are released for.

use crate::install;
use anyhow::Result;
use std::env::consts::ARCH;
use xshell::{Shell, cmd};

#[derive(Clone, Copy, PartialEq)]
pub enum Arch {
    Host,
    Arm,
}

impl Arch {
    pub fn name(self) -> &'static str {
        if self == Self::Arm { "aarch64" } else { ARCH }
    }

    pub fn triple(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }

    pub fn c_compiler(self) -> &'static str {
        if self == Self::Arm { "aarch64-linux-gnu-gcc" } else { "cc" }
    }

    /// Installs Rust's library and a C compiler for it.
    pub fn install_tools(self, sh: &Shell) -> Result<()> {
        if self == Self::Host {
            return Ok(());
        }
        let compiler = self.c_compiler();
        // Debian's compiler comes without a C library, whose name it then prints with no folder.
        let start_file = cmd!(sh, "{compiler} -print-file-name=crt1.o").read();
        if !start_file.is_ok_and(|path| path.starts_with('/')) {
            let packages = [
                "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
                "gcc-aarch64-linux-gnu",
                "aarch64-linux-gnu-gcc",
                "cross-aarch64-gcc14",
            ];
            install::system_package(sh, "a C compiler for aarch64", packages)?;
        }
        Ok(cmd!(sh, "rustup -q target add").arg(self.triple()).run()?)
    }
}
