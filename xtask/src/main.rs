#![allow(dead_code)]
#[path = "../../cuda-event-sys/build/allowlist.rs"]
mod allowlist;
mod bindings;
#[path = "../../cuda-event-sys/build/generate.rs"]
mod generate;
mod install;
#[path = "../../cuda-event-sys/build/layout.rs"]
mod layout;
fn target_dir() -> std::path::PathBuf {
    "/work/main/target".into()
}
fn main() -> anyhow::Result<()> {
    let sh = xshell::Shell::new()?;
    for v in install::OTHER_TOOLKITS {
        install::toolkit(&sh, v)?;
    }
    bindings::run(&sh, false)
}
