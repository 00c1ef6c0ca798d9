//! The `cuda-event` command.

mod entry;
mod environment;
mod privileges;
mod subcommands;
