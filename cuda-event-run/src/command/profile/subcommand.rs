//! Runs the program, keeps the profile's files up to date, and prints its screen.

use super::folder::Folder;
use super::job::{self, Progress};
use super::parent::{self, Parent};
use super::rows::Rows;
use super::screen;
use crate::profile::plan::{self, Plan};
use crate::settings::{expand_home, parse_limit, parse_time};
use anyhow::{Context, Result, ensure};
use std::ffi::c_int;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const LOOK_PERIOD: Duration = Duration::from_millis(100);
/// The files are written this often, so that they survive if this process is killed too.
const WRITE_PERIOD: Duration = Duration::from_secs(2);
/// For a large job it is less often, so that writing takes at most a tenth of a core.
const RESTS_PER_WRITE: u32 = 10;

#[derive(clap::Args)]
pub struct ProfileOptions {
    /// Leave out this much time after each process's first launch
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    skip: Option<Duration>,
    /// Print the profile after this long, and let the program run on
    #[arg(long, value_name = "TIME", value_parser = parse_limit, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// The folder for the flame graph and the folded stacks
    #[arg(long, value_name = "DIR", default_value = "cuda-event-profile")]
    output: PathBuf,
}

/// Returns the program's exit status. `become_program` runs in a child, and returns only if it fails.
pub fn run(options: &ProfileOptions, become_program: impl FnOnce() -> c_int) -> Result<c_int> {
    ensure!(Plan::inherited().is_none(), "this is being profiled already; leave one `profile` out");
    let wanted = &expand_home(options.output.clone());
    let folder = Folder::claim(wanted)
        .with_context(|| format!("cannot write the profile to {}", wanted.display()))?;
    if folder.path != *wanted {
        let (wanted, taken) = (wanted.display(), folder.path.display());
        print(&format!("cuda-event: {wanted} has another profile, so this one goes to {taken}"));
    }
    let (skip, duration) = (options.skip.unwrap_or_default(), options.duration);
    let plan = Plan { skip, duration, folder: folder.recordings.clone().into() };
    // SAFETY: this process has one thread.
    unsafe { std::env::set_var(plan::VARIABLE, serde_json::to_string(&plan)?) };
    let mut parent = Parent::start(become_program).context("cannot start the program")?;

    let mut next_write = Instant::now() + WRITE_PERIOD;
    // A process that starts after the screen has been printed calls for another.
    let mut reported = Progress::default();
    let status = loop {
        if let Some(status) = parent.wait(LOOK_PERIOD) {
            break status;
        }
        let progress = job::progress(&folder.recordings);
        if progress.launched == reported.launched {
            continue;
        }
        if progress.finished > reported.finished && !job::is_being_sampled(&folder.recordings) {
            report(&folder, skip);
            reported = progress;
        } else if Instant::now() >= next_write {
            let began = Instant::now();
            // The last write tells of a failure.
            let _ = folder.write(&job::read(&folder.recordings));
            next_write = Instant::now() + WRITE_PERIOD.max(RESTS_PER_WRITE * began.elapsed());
        }
    };
    if reported.launched == 0 || reported.launched < job::progress(&folder.recordings).launched {
        report(&folder, skip);
    }
    drop(folder);
    Ok(parent::end_like(status))
}

fn report(folder: &Folder, skip: Duration) {
    let processes = job::read(&folder.recordings);
    if processes.is_empty() {
        let cause = match job::progress(&folder.recordings).launched {
            0 if !folder.recordings.exists() => {
                "its folder was removed meanwhile; give an --output that the program leaves alone"
            }
            0 => "no launch of a kernel or a graph was seen",
            _ if skip.is_zero() => "the program ended too soon after its first launch",
            _ => "the program ended before --skip was over",
        };
        return print(&format!("cuda-event: there is no profile, since {cause}"));
    }
    let files = match folder.write(&processes) {
        Ok(()) => folder.describe(&processes),
        Err(error) => format!("cannot write the files to {}: {error}", folder.path.display()),
    };
    print(&format!("{}\n\n{files}", screen::lines(&Rows::of(&processes)).join("\n")));
}

/// Writes in one piece, so that the program's own lines do not split the text.
fn print(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
