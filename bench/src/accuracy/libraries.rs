//! Finds the toolkit's libraries that the reference figures need.

use crate::gpu::Result;
use libloading::Library;
use std::process::Command;

/// Looks on the loader's path, and then among the wheels that come with PyTorch.
pub fn open(name: &str) -> Result<&'static Library> {
    // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of us.
    let load = |path: &str| unsafe { Library::new(path) };
    let library = load(name).or_else(|missing| -> Result<Library> {
        let script = "import nvidia.cu13 as wheels; print(*wheels.__path__, sep='\\n')";
        let output = Command::new("python3").args(["-c", script]).output();
        let folders = String::from_utf8(output.map(|output| output.stdout).unwrap_or_default())?;
        let found = folders.lines().find_map(|folder| load(&format!("{folder}/lib/{name}")).ok());
        Ok(found.ok_or(format!("{missing}; put it on the loader's path, or install PyTorch"))?)
    })?;
    Ok(Box::leak(Box::new(library)))
}

/// Calls a function of a library by name, and fails unless it returns 0. Use it inside `unsafe`.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($function);
        match $library.get::<unsafe extern "C" fn($($type),*) -> i32>(name.as_bytes()) {
            Ok(function) => match function($($argument),*) {
                0 => $crate::gpu::Result::<()>::Ok(()),
                code => Err(format!("{name} answered {code}").into()),
            },
            Err(missing) => Err(missing.into()),
        }
    }};
}
pub(super) use call;
