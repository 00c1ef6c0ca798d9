//! Recognises a CUDA toolkit in a folder, whoever packaged it.

use super::target::Target;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

const SUPPORTED: Range<u32> = 12_020..14_000;

#[derive(Debug, PartialEq)]
pub struct Toolkit {
    pub root: PathBuf,
    /// The folder of cuda.h, then any other that the headers need.
    pub include: Vec<PathBuf>,
    /// The folder of libcudart.
    pub lib: PathBuf,
    /// Such as "13.0".
    pub version: String,
}

impl Toolkit {
    /// Reads the toolkit in `root`, or says why there is none. A root can hold the files of
    /// several machines, and those of `target` are preferred.
    pub fn at(root: &Path, target: Target<'_>) -> Result<Self, String> {
        let root: PathBuf = root.components().collect();
        if !root.is_dir() {
            return Err("no such folder".into());
        }
        bases(target.arch)
            .into_iter()
            .map(|base| root.join(base).components().collect::<PathBuf>())
            .filter(|base| base.join("include/cuda.h").is_file())
            .map(|base| Self::read(&root, &base, target))
            .min_by_key(|read| !read.as_ref().is_ok_and(|toolkit| target.can_link(&toolkit.lib)))
            .unwrap_or_else(|| Err(no_headers(&root)))
    }

    fn read(root: &Path, base: &Path, target: Target<'_>) -> Result<Self, String> {
        let headers = base.join("include");
        let version = version(&headers.join("cuda.h"))?;
        if !headers.join("cuda_runtime_api.h").is_file() {
            return Err(format!("{} has cuda.h but no cuda_runtime_api.h", headers.display()));
        }
        // CUDA 12's wheels keep crt/ in the compiler's package.
        let crt = [headers.clone(), base.with_file_name("cuda_nvcc").join("include")]
            .into_iter()
            .find(|dir| dir.join("crt/host_defines.h").is_file())
            .ok_or(
                "the crt/ headers are missing (conda: cuda-crt-dev_linux-64; \
                 PyPI: nvidia-cuda-crt, or nvidia-cuda-nvcc-cu12)",
            )?;
        let mut include = vec![headers, crt];
        include.dedup();
        let lib = ["lib64", &format!("lib/{}-linux-gnu", target.arch), "lib/x64", "lib"]
            .into_iter()
            .map(|dir| base.join(dir))
            .filter(|dir| has_runtime(dir))
            .min_by_key(|dir| !target.can_link(dir))
            .ok_or_else(|| format!("{} has the headers but no libcudart", base.display()))?;
        Ok(Self { root: root.into(), include, lib, version })
    }
}

/// Folders under a root that may hold `include/`.
fn bases(arch: &str) -> Vec<String> {
    let mut bases = vec![format!("targets/{arch}-linux")];
    if arch == "aarch64" {
        bases.push("targets/sbsa-linux".into());
    }
    // NVIDIA's installer links the root's own `include` and `lib64` to those of the host.
    let place_of_root = if arch == std::env::consts::ARCH { 0 } else { bases.len() };
    bases.insert(place_of_root, String::new());
    let wheels = ["nvidia/cu13", "cu13", "nvidia/cuda_runtime", "cuda_runtime"];
    let conda_on_windows = ["Library"];
    bases.extend(wheels.into_iter().chain(conda_on_windows).map(String::from));
    bases
}

fn no_headers(root: &Path) -> String {
    match root.parent().filter(|parent| parent.join("include/cuda.h").is_file()) {
        Some(parent) => format!("no include/cuda.h; the toolkit is {}", parent.display()),
        None => "no include/cuda.h".into(),
    }
}

fn has_runtime(dir: &Path) -> bool {
    fs::read_dir(dir).into_iter().flatten().flatten().any(|entry| {
        let name = entry.file_name();
        name.to_string_lossy().starts_with("libcudart") || name == "cudart.lib"
    })
}

fn version(header: &Path) -> Result<String, String> {
    let bytes = fs::read(header).map_err(|error| format!("{}: {error}", header.display()))?;
    let number: u32 = String::from_utf8_lossy(&bytes)
        .lines()
        .find_map(|line| line.strip_prefix("#define CUDA_VERSION")?.trim().parse().ok())
        .ok_or_else(|| format!("{} does not define CUDA_VERSION", header.display()))?;
    let version = format!("{}.{}", number / 1000, number % 1000 / 10);
    if SUPPORTED.contains(&number) {
        Ok(version)
    } else {
        Err(format!("it is CUDA {version}, and 12.2 to 13.x is needed"))
    }
}
