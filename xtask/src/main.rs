#![allow(dead_code)]
#[path = "../../cuda-event-sys/build/allowlist.rs"]
mod allowlist;
#[path = "../../cuda-event-sys/build/generate.rs"]
mod generate;
#[path = "../../cuda-event-sys/build/layout.rs"]
mod layout;
mod bindings;
mod install;
fn target_dir() -> std::path::PathBuf { "/work/main/target".into() }
fn main() -> anyhow::Result<()> { let sh = xshell::Shell::new()?; for v in install::OTHER_TOOLKITS {install::toolkit(&sh,v)?;} bindings::run(&sh, false) }
