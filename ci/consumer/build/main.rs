//! Compiles C against the toolkit that cuda-event-sys found.

mod abi;

use std::env;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Some(include) = env::var_os("DEP_CUDA_EVENT_INCLUDE") else { return Ok(()) };
    for value in ["ROOT", "LIB", "VERSION"] {
        println!(
            "cargo:rustc-env=TOOLKIT_{value}={}",
            env::var(format!("DEP_CUDA_EVENT_{value}"))?
        );
    }
    println!("cargo:rerun-if-changed=src/events.c");
    let include: Vec<PathBuf> = env::split_paths(&include).collect();
    cc::Build::new()
        .includes(&include)
        .file("src/events.c")
        .warnings_into_errors(true)
        .compile("events");

    let out = PathBuf::from(env::var("OUT_DIR")?);
    let read = |header| std::fs::read_to_string(include[0].join(header));
    let headers = ["cuda.h", "cuda_runtime_api.h", "driver_types.h"]
        .map(read)
        .into_iter()
        .collect::<Result<String, _>>()?;
    let (c, rust) = abi::checks(&headers)?;
    std::fs::write(out.join("abi.c"), c)?;
    std::fs::write(out.join("abi.rs"), rust)?;
    // The macro makes cuda.h declare its older entry points too.
    cc::Build::new()
        .includes(&include)
        .define("__CUDA_API_VERSION_INTERNAL", None)
        .file(out.join("abi.c"))
        .warnings(false)
        .compile("abi");
    Ok(())
}
