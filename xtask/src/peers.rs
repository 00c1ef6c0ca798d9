//! Builds the workspace in ci/peers, whose crates each look for a toolkit in their own way.

use crate::cargo::cargo;
use crate::folders::target_dir;
use crate::install::{self, MAIN_TOOLKIT};
use anyhow::Result;
use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use xshell::{Cmd, Shell, cmd};

pub fn peers<'a>(sh: &'a Shell, arguments: &str) -> Result<Cmd<'a>> {
    let (verb, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
    let command =
        cargo(sh, &format!("{verb} --manifest-path ci/peers/Cargo.toml --workspace {rest}"));
    Ok(with_whole_toolkit(sh, command)?.env("CARGO_TARGET_DIR", target_dir().join("peers")))
}

pub fn with_whole_toolkit<'a>(sh: &Shell, command: Cmd<'a>) -> Result<Cmd<'a>> {
    install::libclang(sh)?;
    let toolkit = toolkit(sh)?;
    let variables =
        ["CUDA_PATH", "CUDA_TOOLKIT_PATH", "CUDA_LIBRARY_PATH"].map(|name| (name, &toolkit));
    Ok(command.envs(variables))
}

/// Arranges the wheels as NVIDIA's installer would, with curand.h and a stub of the whole driver.
fn toolkit(sh: &Shell) -> Result<PathBuf> {
    let root = target_dir().join("wheels/installer-layout");
    if sh.path_exists(root.join("lib64/stubs/libcuda.so")) {
        return Ok(root);
    }
    let main = install::toolkit(sh, MAIN_TOOLKIT)?;
    let curand =
        install::wheels(sh, "curand", &["nvidia-curand==10.4.0.35"])?.join("nvidia/cu13/include");
    sh.remove_path(&root)?;
    let (include, stubs) =
        (sh.create_dir(root.join("include"))?, sh.create_dir(root.join("lib64/stubs"))?);
    for headers in [&main.include[0], &curand] {
        cmd!(sh, "cp -r {headers}/. {include}").run()?;
    }
    sh.copy_file(main.lib.join("libcudart.so.13"), root.join("lib64"))?;
    symlink("libcudart.so.13", root.join("lib64/libcudart.so"))?;

    let header = sh.read_file(include.join("cuda.h"))?;
    let words =
        header.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let is_function = |word: &&str| {
        word.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    let source: String = words
        .filter(is_function)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|name| format!("void {name}(void) {{}}\n"))
        .collect();
    cmd!(sh, "cc -shared -Wl,-soname,libcuda.so.1 -x c - -o {stubs}/libcuda.so")
        .stdin(source)
        .run()?;
    Ok(root)
}
