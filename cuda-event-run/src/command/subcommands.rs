//! Reads the command line, and does what it says.

use super::{dumps, environment, find_races, privileges, profile};
use crate::ranks::{explain, status};
use crate::settings::{self, Settings};
use clap::Parser;
use std::ffi::{CString, OsStr, OsString, c_char, c_int};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A shell gives the same two statuses.
const NOT_FOUND: c_int = 127;
const CANNOT_RUN: c_int = 126;
const BAD_OPTION: c_int = 2;
const FAILED: c_int = 1;

#[derive(Parser)]
#[command(name = "cuda-event", version, about = "Tools for programs that use a GPU")]
enum Command {
    /// Run an unchanged CUDA program with cheap waits, and say which line hung or faulted
    #[command(
        override_usage = "cuda-event run [--stall TIME] [--silence TIME] [--abort] [--dump] [--reports DIR] [--verbose] -- PROGRAM..."
    )]
    Run(Options),
    /// Run a program as `run` does, and say which lines leave the GPU idle
    #[command(
        override_usage = "cuda-event profile [--skip TIME] [--duration TIME] [--output DIR] [OPTIONS OF run] -- PROGRAM..."
    )]
    Profile {
        #[command(flatten)]
        profile: profile::ProfileOptions,
        #[command(flatten)]
        options: Options,
    },
    /// Run a program with delays in its streams until it fails, and say which work was not waited for
    #[command(override_usage = "cuda-event find-races [--seed N] [--runs N] -- PROGRAM...")]
    FindRaces(find_races::Options),
    /// Show where the streams and Python threads of your processes under `run` stand now
    Status {
        /// Show only this process
        pid: Option<u32>,
        /// Print it as data
        #[arg(long)]
        json: bool,
    },
    /// Give the latest verdict in a folder of `run --reports` again
    Explain {
        /// That folder, or the folder of one job or verdict in it
        dir: PathBuf,
    },
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    settings: Settings,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
}

/// Returns the exit status.
pub fn main<'a>(words: impl Iterator<Item = &'a OsStr>) -> c_int {
    let words: Vec<&OsStr> = words.collect();
    let outcome = match Command::parse_from(&words) {
        Command::Run(options) => Ok(run(options)),
        Command::Profile { profile, options } => profile::run(&profile, || run(options)),
        Command::FindRaces(options) => find_races::main(words[0], &options)
            .map(|status| status.unwrap_or_else(|error| cannot_run(&options.program[0], &error))),
        Command::Status { pid, json } => Ok(print(status::run(pid, json))),
        Command::Explain { dir } => Ok(print(explain::run(&dir))),
    };
    outcome.unwrap_or_else(|error| {
        say(&format!("{error:#}"));
        BAD_OPTION
    })
}

fn print(text: anyhow::Result<String>) -> c_int {
    let printed = text.and_then(|text| Ok(writeln!(io::stdout(), "{text}")?));
    printed.inspect_err(|error| say(&format!("{error:#}"))).map_or(FAILED, |()| 0)
}

/// Returns only if the program cannot be run.
fn run(Options { settings, program }: Options) -> c_int {
    let outer = settings::inherited();
    let settings = settings.within(outer);
    let for_dumps = match dumps::changes(&settings, outer) {
        Ok(changes) => changes,
        Err(error) => {
            say(&format!("{error:#}"));
            return BAD_OPTION;
        }
    };
    let changes = if privileges::are_raised_by(&program[0]) {
        Err(anyhow::anyhow!(
            "the loader preloads nothing into a program that raises its privileges"
        ))
    } else {
        environment::changes(&settings).map(|changes| [changes, for_dumps].concat())
    };
    let changes = changes.unwrap_or_else(|error| {
        say(&format!("the program runs {}: {error:#}", settings.what_is_lost()));
        Vec::new()
    });
    cannot_run(&program[0], &execute(&program, changes))
}

fn cannot_run(program: &OsStr, error: &io::Error) -> c_int {
    say(&format!("cannot run {program:?}: {error}"));
    if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
}

fn say(message: &str) {
    let _ = writeln!(io::stderr(), "cuda-event: {message}");
}

/// Becomes the program, or returns why it could not. `Command::exec` would reset `SIGPIPE`.
fn execute(program: &[OsString], changes: environment::Changes) -> io::Error {
    for (name, value) in changes {
        // SAFETY: this process has one thread.
        unsafe { std::env::set_var(name, value) };
    }
    let as_c = |word: &OsString| CString::new(word.as_bytes()).expect("arguments hold no NUL");
    let words: Vec<CString> = program.iter().map(as_c).collect();
    let pointers: Vec<*const c_char> =
        words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
    // SAFETY: the list holds C strings, and ends with null.
    unsafe { libc::execvp(pointers[0], pointers.as_ptr()) };
    io::Error::last_os_error()
}
