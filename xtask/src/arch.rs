//! The processors that binaries are released for.

use std::env::consts::ARCH;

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
}
