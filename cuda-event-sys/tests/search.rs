//! The build script's toolkit search, on folders laid out as each packager does it.
#![cfg(unix)]

#[path = "../build/layout.rs"]
mod layout;
#[path = "../build/search.rs"]
mod search;

use layout::Toolkit;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::tempdir;

fn write(path: PathBuf, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn install(root: &Path, include: &str, crt: &str, runtime: &str, version: u32) -> PathBuf {
    write(root.join(include).join("cuda.h"), &format!("#define CUDA_VERSION {version}\r\n"));
    write(root.join(include).join("cuda_runtime_api.h"), "");
    write(root.join(crt).join("crt/host_defines.h"), "");
    write(root.join(runtime), "");
    root.to_owned()
}

fn plain(root: &Path, version: u32) -> PathBuf {
    install(root, "include", "include", "lib64/libcudart.so", version)
}

fn find(variables: &[(&str, &Path)], system: &Path) -> Result<Toolkit, String> {
    let mut search = search::Search {
        variables: [("PKG_CONFIG_LIBDIR".into(), system.into())].into(),
        system_folders: vec![system.to_owned()],
        arch: "x86_64".into(),
    };
    search.variables.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
    search.run()
}

#[test]
fn every_packagers_layout_is_recognised() {
    let conda = "targets/x86_64-linux/include";
    for (include, crt, runtime) in [
        ("include", "include", "lib64/libcudart.so"),
        ("include", "include", "lib/x86_64-linux-gnu/libcudart.so"),
        ("include", "include", "lib/x64/cudart.lib"),
        (conda, conda, "targets/x86_64-linux/lib/libcudart.so"),
        ("nvidia/cu13/include", "nvidia/cu13/include", "nvidia/cu13/lib/libcudart.so.13"),
        (
            "nvidia/cuda_runtime/include",
            "nvidia/cuda_nvcc/include",
            "nvidia/cuda_runtime/lib/libcudart.so.12",
        ),
    ] {
        let dir = tempdir().unwrap();
        let root = install(dir.path(), include, crt, runtime, 12_090);
        let mut include = vec![root.join(include), root.join(crt)];
        include.dedup();
        let lib = root.join(runtime).parent().unwrap().to_owned();
        let expected = Toolkit { root, include, lib, version: "12.9".into() };
        assert_eq!(Toolkit::at(dir.path(), "x86_64"), Ok(expected));
    }
}

#[test]
fn places_are_tried_in_order() {
    let dir = tempdir().unwrap();
    let at = |name: &str| plain(&dir.path().join(name), 13_000);
    let (pc, bin, system) =
        (dir.path().join("pc"), dir.path().join("nvcc/bin"), dir.path().join("system"));
    for (version, root) in [("12.9", at("older")), ("12.10", at("with space"))] {
        let text = format!("cudaroot={}\nName: cuda\nDescription: d\nVersion: 1\n", root.display());
        write(pc.join(format!("cuda-{version}.pc")), &text);
    }
    write(bin.join("nvcc"), "");
    let pkg_config = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .map(|dir| dir.join("pkg-config"))
        .find(|path| path.is_file())
        .expect("pkg-config is installed");
    let order = [
        ("CUDA_PATH", at("a"), at("a")),
        ("CUDA_HOME", at("b"), at("b")),
        ("CUDA_ROOT", at("c"), at("c")),
        ("PKG_CONFIG_PATH", pc, at("with space")),
        ("CONDA_PREFIX", at("conda"), at("conda")),
        ("PATH", bin, at("nvcc").canonicalize().unwrap()),
    ];
    at("system/cuda-12.9");
    let newest = at("system/cuda-13.0");
    for first in 0..=order.len() {
        let mut set: Vec<_> =
            order[first..].iter().map(|(name, value, _)| (*name, &**value)).collect();
        set.push(("PKG_CONFIG", &pkg_config));
        let expected = order.get(first).map_or(&newest, |(_, _, root)| root);
        assert_eq!(&find(&set, &system).unwrap().root, expected);
    }
}

#[test]
fn a_path_works_as_people_type_it() {
    let dir = tempdir().unwrap();
    let root = plain(&dir.path().join("my cuda"), 13_000);
    for suffix in ["/", "//", "/.", " ", "\r"] {
        let typed = PathBuf::from(format!("{}{suffix}", root.display()));
        let found =
            find(&[("CUDA_PATH", Path::new("")), ("CUDA_HOME", &typed)], dir.path()).unwrap();
        assert_eq!(found.root.as_os_str(), root.as_os_str());
    }
}

#[test]
fn a_wrong_variable_is_an_error_even_with_a_toolkit_elsewhere() {
    let dir = tempdir().unwrap();
    let good = plain(&dir.path().join("cuda"), 13_000);
    let no_crt = install(&dir.path().join("a"), "include", "other", "lib/libcudart.so", 13_000);
    let no_lib = install(&dir.path().join("b"), "include", "include", "lib/other", 13_000);
    for (root, cause) in [
        (dir.path().join("absent"), "no such folder"),
        (good.join("include"), "the toolkit is"),
        ("~/cuda".into(), "absolute"),
        (plain(&dir.path().join("old"), 11_080), "CUDA 11.8"),
        (no_crt, "crt/"),
        (no_lib, "no libcudart"),
    ] {
        let message = find(&[("CUDA_HOME", &root)], dir.path()).unwrap_err();
        assert!(message.starts_with("CUDA_HOME") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_failed_search_lists_the_places_and_the_ways_out() {
    let dir = tempdir().unwrap();
    let message = find(&[], dir.path()).unwrap_err();
    let system = dir.path().to_str().unwrap();
    for part in
        ["CUDA_ROOT", "pkg-config", "CONDA_PREFIX", "nvcc", system, "default-features = false"]
    {
        assert!(message.contains(part), "{message}");
    }
}
