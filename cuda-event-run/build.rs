//! Gives the library the driver's name, and makes it depend on the real driver by another name.
//!
//! The loader then finds in the real driver every entry point that the library lacks. A dependency
//! can be recorded only by linking against something, so an empty library stands in for it here.

use std::error::Error;
use std::path::PathBuf;

/// The name of the link to the real driver, which the command makes at run time.
const DRIVER_ALIAS: &str = "libcuda-event-driver.so";

fn main() -> Result<(), Box<dyn Error>> {
    if std::env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Err("the cuda-event command is for Linux only".into());
    }
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let source = out.join("empty.c");
    let empty = out.join("libempty.so");
    std::fs::write(&source, "")?;
    let mut compiler = cc::Build::new().try_get_compiler()?.to_command();
    compiler.args(["-shared", "-nostdlib", &format!("-Wl,-soname,{DRIVER_ALIAS}"), "-o"]);
    if !compiler.args([&empty, &source]).status()?.success() {
        return Err(format!("{compiler:?} failed").into());
    }
    // The program may unload the driver, but our watchdog's thread never ends.
    for flag in ["-Wl,-soname,libcuda.so.1", "-Wl,-z,nodelete", "-Wl,--no-as-needed"] {
        println!("cargo:rustc-link-arg-cdylib={flag}");
    }
    println!("cargo:rustc-link-arg-cdylib={}", empty.display());
    println!("cargo:rustc-env=DRIVER_ALIAS={DRIVER_ALIAS}");
    println!("cargo:rerun-if-changed=build.rs");
    Ok(())
}
