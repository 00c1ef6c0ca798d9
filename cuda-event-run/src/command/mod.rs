//! The `cuda-event` command.

mod dumps;
mod entry;
mod environment;
mod find_races;
mod privileges;
mod profile;
mod subcommands;
