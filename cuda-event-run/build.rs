//! Links the command as a library that can be run, and also be preloaded into any program.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Err("the cuda-event command is for Linux only".into());
    }
    // With its own unwinder, it does not load the system's libgcc_s ahead of a newer one that the
    // program's libraries would have found.
    println!("cargo:rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    let exports = std::path::absolute("exports.map")?;
    let arguments = [
        "-no-pie",
        "-shared",
        "-Wl,--entry=cuda_event_entry",
        // A library is otherwise linked even if it uses a name that nothing defines.
        "-Wl,-z,defs",
        // Our initialiser must reach our own hook, even in a program that defines the same name.
        "-Wl,-Bsymbolic",
        // The driver may open and close it, but our threads never end.
        "-Wl,-z,nodelete",
        // Unlike `-Wl`, this does not split a path at its commas.
        "-Xlinker",
        "--version-script",
        "-Xlinker",
        &exports.to_string_lossy(),
    ];
    for argument in arguments {
        println!("cargo:rustc-link-arg-bins={argument}");
    }
    println!("cargo:rerun-if-changed=exports.map");
    Ok(())
}
