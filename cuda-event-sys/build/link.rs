//! Tells Cargo how to link libcuda and libcudart.

use super::allowlist::DRIVER;
use super::layout::Toolkit;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub fn emit(toolkit: &Toolkit, out: &Path) -> Result<(), Box<dyn Error + Send + Sync>> {
    let windows = env::var("CARGO_CFG_TARGET_OS")? == "windows";
    let lib = &toolkit.lib;
    println!("cargo:rustc-link-search=native={}", lib.display());
    if !windows {
        let shipped = lib.join("stubs");
        let stubs = if shipped.join("libcuda.so").is_file() { shipped } else { build_stub(out)? };
        println!("cargo:rustc-link-search=native={}", stubs.display());
    }
    println!("cargo:rustc-link-lib=dylib=cuda");

    if cfg!(feature = "static-cudart") {
        if !windows && !lib.join("libcudart_static.a").is_file() {
            let lib = lib.display();
            return Err(
                format!("`static-cudart` needs libcudart_static.a, which {lib} lacks").into()
            );
        }
        println!("cargo:rustc-link-lib=static=cudart_static");
        for system in ["dl", "rt", "pthread"].iter().filter(|_| !windows) {
            println!("cargo:rustc-link-lib=dylib={system}");
        }
    } else if windows || lib.join("libcudart.so").is_file() {
        println!("cargo:rustc-link-lib=dylib=cudart");
    } else {
        // Wheels cannot hold the unversioned symbolic link.
        let major = toolkit.version.split('.').next().unwrap_or_default();
        println!("cargo:rustc-link-lib=dylib:+verbatim=libcudart.so.{major}");
    }
    Ok(())
}

/// Builds a libcuda to link against, for toolkits that ship none.
///
/// Cargo puts this folder on the loader's path, so the file must not be named libcuda.so.1.
fn build_stub(out: &Path) -> Result<PathBuf, Box<dyn Error + Send + Sync>> {
    let stubs = out.join("stubs");
    fs::create_dir_all(&stubs)?;
    let source = stubs.join("stub.c");
    let functions: Vec<String> =
        DRIVER.split_whitespace().map(|name| format!("void {name}(void) {{}}\n")).collect();
    fs::write(&source, functions.concat())?;
    let compiler = cc::Build::new().try_get_compiler()?;
    let output = compiler
        .to_command()
        .args(["-shared", "-nostdlib", "-Wl,-soname,libcuda.so.1", "-o"])
        .args([stubs.join("libcuda.so"), source])
        .output()
        .map_err(|error| {
            let compiler = compiler.path().display();
            format!(
                "this toolkit has no libcuda stub, and {compiler} is needed to build one: {error}"
            )
        })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("could not build a libcuda stub to link against: {said}").into());
    }
    Ok(stubs)
}
