//! The order in which to look for a toolkit.

use super::layout::Toolkit;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const ROOT_VARIABLES: [&str; 3] = ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT"];

const WAYS_OUT: &str = "Ways out:
  - install a CUDA toolkit (12.2 to 13.x) and set CUDA_PATH to its folder;
  - or get only the headers and the runtime: \
`pip install --target DIR nvidia-cuda-runtime nvidia-cuda-crt`, then set CUDA_PATH to DIR;
  - or build with no toolkit and load the driver at run time: `default-features = false`.";

/// Everything that a search depends on.
#[derive(Debug)]
pub struct Search {
    pub variables: HashMap<OsString, OsString>,
    /// For each: its `cuda` child, its versioned children from the newest, then itself.
    pub system_folders: Vec<PathBuf>,
    pub arch: String,
}

impl Search {
    pub fn run(&self) -> Result<Toolkit, String> {
        for name in ROOT_VARIABLES {
            if let Some(root) = self.variable(name) {
                return self.chosen(root).map_err(|why| {
                    format!(
                        "{name} is set to {root:?}, which is not a CUDA toolkit: {why}.\n{WAYS_OUT}"
                    )
                });
            }
        }
        let places = [
            ("pkg-config", self.pkg_config_roots()),
            (
                "CONDA_PREFIX",
                self.variable("CONDA_PREFIX").map(Path::to_owned).into_iter().collect(),
            ),
            ("nvcc on PATH", self.nvcc_roots()),
            ("system folders", self.system_roots()),
        ];
        let mut tried = format!("  - {}: not set\n", ROOT_VARIABLES.join(", "));
        for (place, roots) in places {
            if roots.is_empty() {
                tried += &format!("  - {place}: nothing\n");
            }
            for root in roots {
                match Toolkit::at(&root, &self.arch) {
                    Ok(toolkit) => return Ok(toolkit),
                    Err(why) => tried += &format!("  - {place}: {}: {why}\n", root.display()),
                }
            }
        }
        Err(format!("No CUDA toolkit was found. Looked at:\n{tried}{WAYS_OUT}"))
    }

    fn chosen(&self, root: &Path) -> Result<Toolkit, String> {
        if root.is_relative() {
            // Cargo runs build scripts in the package's folder, not the user's.
            return Err("the path must be absolute, with no quotes or `~` in the value".into());
        }
        Toolkit::at(root, &self.arch)
    }

    fn variable(&self, name: &str) -> Option<&Path> {
        let value = self.variables.get(&OsString::from(name))?;
        let value = value.to_str().map_or(value.as_os_str(), |text| text.trim().as_ref());
        (!value.is_empty()).then(|| Path::new(value))
    }

    fn pkg_config(&self, arguments: &[&str]) -> String {
        let program = self.variable("PKG_CONFIG").unwrap_or(Path::new("pkg-config"));
        let output =
            Command::new(program).args(arguments).env_clear().envs(&self.variables).output();
        output
            .map(|output| String::from_utf8_lossy(&output.stdout).trim().into())
            .unwrap_or_default()
    }

    fn pkg_config_roots(&self) -> Vec<PathBuf> {
        let listing = self.pkg_config(&["--list-all"]);
        let mut names: Vec<&str> = listing
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .filter(|name| matches!(name.split('-').next(), Some("cuda" | "cudart")))
            .collect();
        names.sort_by_key(|name| std::cmp::Reverse(numbers(name)));
        let mut roots: Vec<PathBuf> = names
            .into_iter()
            .filter_map(|name| {
                let value = |variable| self.pkg_config(&[variable, name]).replace("\\ ", " ");
                match value("--variable=cudaroot") {
                    root if root.is_empty() => {
                        Some(Path::new(&value("--variable=includedir")).parent()?.into())
                    }
                    root => Some(root.into()),
                }
            })
            .collect();
        roots.dedup();
        roots
    }

    fn nvcc_roots(&self) -> Vec<PathBuf> {
        self.variable("PATH")
            .into_iter()
            .flat_map(env::split_paths)
            .filter_map(|dir| {
                let nvcc = dir.join("nvcc").with_extension(env::consts::EXE_EXTENSION);
                Some(nvcc.canonicalize().ok()?.parent()?.parent()?.to_owned())
            })
            .collect()
    }

    fn system_roots(&self) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        for folder in &self.system_folders {
            let mut children: Vec<String> = fs::read_dir(folder)
                .into_iter()
                .flatten()
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
                .filter(|name| {
                    name == "cuda" || name.starts_with("cuda-") || name.starts_with("v1")
                })
                .collect();
            children.sort_by_key(|name| std::cmp::Reverse((name == "cuda", numbers(name))));
            roots.extend(children.iter().map(|child| folder.join(child)));
            roots.push(folder.clone());
        }
        roots
    }
}

fn numbers(name: &str) -> Vec<u32> {
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}
