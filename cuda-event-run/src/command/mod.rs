//! The `cuda-event` command.

mod dumps;
mod entry;
mod environment;
mod privileges;
mod profile;
mod subcommands;
