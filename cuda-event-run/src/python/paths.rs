//! What a source file's path says about whose it is.

use std::ffi::{CStr, OsStr};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

const PATH_MAX: usize = libc::PATH_MAX as usize;

static START_FOLDER: OnceLock<[u8; PATH_MAX]> = OnceLock::new();

/// The program may change its working directory before its first launch.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = remember_start_folder;

/// This allocates nothing, since a custom allocator may not be ready.
extern "C" fn remember_start_folder() {
    let mut path = [0; PATH_MAX];
    // SAFETY: the buffer is that long.
    if !unsafe { libc::getcwd(path.as_mut_ptr().cast(), path.len()) }.is_null() {
        let _ = START_FOLDER.set(path);
    }
}

pub fn start_folder() -> Option<&'static Path> {
    let folder = CStr::from_bytes_until_nul(START_FOLDER.get()?).ok()?;
    Some(OsStr::from_bytes(folder.to_bytes()).as_ref())
}

/// Makes a path of the user's relative, if it is under the folder in which the process started.
pub fn from_start_folder(path: &str) -> &str {
    let folder = start_folder().map(|folder| as_python_spells(folder.as_os_str().as_bytes()));
    folder.map_or(path, |folder| relative(path, &folder))
}

fn as_python_spells(path: &[u8]) -> String {
    let mut text = String::new();
    for chunk in path.utf8_chunks() {
        text += chunk.valid();
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\udc{byte:02x}"));
    }
    text
}

/// A library's path stays whole, or it might no longer show that it is one.
fn relative<'a>(path: &'a str, folder: &str) -> &'a str {
    let inside = path.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/'));
    let shorter = inside.unwrap_or(path).trim_start_matches("./");
    if library_name(path).is_none() && library_name(shorter).is_none() { shorter } else { path }
}

/// Returns the short name of a file that the user did not write, such as `torch/nn/functional.py`.
/// For the user's own files it returns `None`.
pub fn library_name(path: &str) -> Option<&str> {
    if path.starts_with('<') {
        // PyTorch adds the long path of the file that generated the code.
        return path.split(" from ").next().filter(|_| !is_typed_in(path));
    }
    // Nobody could find such a file without its whole path.
    if path.rsplit('/').skip(1).any(holds_generated_code) {
        return Some(path);
    }
    let mut folders = path.rmatch_indices('/').map(|(end, _)| (&path[..end], &path[end + 1..]));
    let inside = folders.find(|(folder, _)| holds_libraries(folder)).map(|(_, rest)| rest);
    inside.or_else(|| console_script(path))
}

/// Of the names in angle brackets, these are for code from `python -c`, a prompt or a notebook.
/// Libraries also call their generated code `<string>`, which `Frame::is_users` tells apart.
fn is_typed_in(path: &str) -> bool {
    let starts =
        ["<string>", "<stdin", "<console>", "<python-input", "<ipython-input", "<command-"];
    starts.iter().any(|start| path.starts_with(start))
}

fn holds_libraries(folder: &str) -> bool {
    let (parent, name) = folder.rsplit_once('/').unwrap_or(("", folder));
    let is_standard_library =
        name.starts_with("python3") && matches!(parent.rsplit('/').next(), Some("lib" | "lib64"));
    is_standard_library || matches!(name, "site-packages" | "dist-packages")
}

fn holds_generated_code(folder: &str) -> bool {
    folder.starts_with("torchinductor_")
        || matches!(folder, "torchinductor" | "inductor_cache" | "torch_compile_cache")
}

/// Installers write such a file, with no extension, for each command of a package.
fn console_script(path: &str) -> Option<&str> {
    let (folder, name) = path.rsplit_once('/')?;
    (folder.ends_with("/bin") && !name.ends_with(".py")).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_told_from_the_users_files() {
        let libraries = [
            ("/opt/env/lib/python3.12/site-packages/torch/nn/init.py", "torch/nn/init.py"),
            (".venv/lib/python3.13t/site-packages/six.py", "six.py"),
            ("/usr/lib/python3/dist-packages/yaml/parser.py", "yaml/parser.py"),
            ("/usr/lib64/python3.10/asyncio/events.py", "asyncio/events.py"),
            ("/tmp/torchinductor_user/ab/cab12.py", "/tmp/torchinductor_user/ab/cab12.py"),
            ("/opt/env/bin/torchrun", "torchrun"),
            ("<frozen runpy>", "<frozen runpy>"),
            ("<eval_with_key>.12 from /env/fx.py:9 in wrapped", "<eval_with_key>.12"),
        ];
        for (path, name) in libraries {
            assert_eq!(library_name(path), Some(name));
        }
        let users = [
            "train.py",
            "/home/user/python3/train.py",
            "/home/user/lib/model.py",
            "/home/user/bin/train.py",
            "bin/train",
            "/home/user/my-site-packages/a.py",
            "/tmp/ipykernel_41/1234.py",
            "<stdin>",
            "<ipython-input-3-5f1c>",
            "",
        ];
        for path in users {
            assert_eq!(library_name(path), None, "{path}");
        }
    }

    #[test]
    fn only_the_users_files_under_the_folder_become_relative() {
        assert_eq!(relative("/my job/model/a.py", "/my job"), "model/a.py");
        assert_eq!(relative("/job/./a.py", "/job"), "a.py");
        let kept = [
            ("/job2/a.py", "/job"),
            ("/job/a.py", "/"),
            ("/usr/lib/python3.12/os.py", "/usr/lib/python3.12"),
            ("/job/<a>.py", "/job"),
        ];
        for (path, folder) in kept {
            assert_eq!(relative(path, folder), path);
        }
    }
}
