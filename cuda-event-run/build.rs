//! Links the library so that it can be preloaded into any program.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Err("the cuda-event command is for Linux only".into());
    }
    // With its own unwinder, it does not load the system's libgcc_s ahead of a newer one that the
    // program's libraries would have found.
    println!("cargo:rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    // The driver may open and close it, but our threads never end.
    println!("cargo:rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo:rerun-if-changed=build.rs");
    Ok(())
}
