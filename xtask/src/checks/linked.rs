//! Tests of the builds that link the driver, against each toolkit.

use crate::bindings;
use crate::cargo::{LINKED, cargo, executables, with_libraries, with_toolkit};
use crate::install::{self, MAIN_TOOLKIT, OTHER_TOOLKITS};
use anyhow::{Result, ensure};
use std::path::Path;
use xshell::{Shell, cmd};

pub fn run(sh: &Shell, sim: &Path) -> Result<()> {
    bindings::run(sh, true)?;
    let main = install::toolkit(sh, MAIN_TOOLKIT)?;
    let suite = with_toolkit(cargo(sh, &format!("test -q {LINKED} --test cuda")), &main);
    with_libraries(suite, &[sim, &main.lib])?.run()?;

    let generated =
        OTHER_TOOLKITS.into_iter().chain([MAIN_TOOLKIT]).map(|version| (version, "bindgen,link"));
    for (version, features) in generated.chain([("12.2", "link"), (MAIN_TOOLKIT, "static-cudart")])
    {
        eprintln!("CUDA {version}, with {features}");
        let toolkit = install::toolkit(sh, version)?;
        let build = cargo(
            sh,
            &format!("build -q -p consumer --features {features} --test abi --test from_c"),
        );
        let tests = executables(with_toolkit(build, &toolkit))?;
        let runtime = format!("libcudart.so.{}", &version[..2]);
        let libraries = ["libcuda.so.1", &runtime];
        needs(sh, &tests["from_c"], &libraries[..if features == "static-cudart" { 1 } else { 2 }])?;
        for test in tests.values() {
            with_libraries(cmd!(sh, "{test} -q"), &[sim, &toolkit.lib])?.run()?;
        }
    }
    Ok(())
}

/// Checks which of CUDA's and OpenCL's libraries a program needs in order to start.
pub fn needs(sh: &Shell, program: &Path, expected: &[&str]) -> Result<()> {
    let dynamic = cmd!(sh, "readelf -d {program}").read()?;
    let needed = dynamic
        .lines()
        .filter(|line| line.contains("(NEEDED)"))
        .filter_map(|line| line.split(['[', ']']).nth(1));
    let mut ours: Vec<&str> =
        needed.filter(|name| name.contains("cuda") || name.contains("OpenCL")).collect();
    ours.sort();
    ensure!(ours == expected, "{} needs {ours:?}, not {expected:?}", program.display());
    Ok(())
}
