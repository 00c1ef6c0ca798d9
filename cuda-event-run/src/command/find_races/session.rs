//! The runs of one `find-races`, and what it says about them.

use super::narrowing::{self, Verdict, without_delays};
use super::quoting::quoted;
use super::runner::{self, Failure, NotStarted, Outcome, Runner};
use crate::command::{environment, privileges};
use crate::races::exchange::{self, Count, Description, Findings, Plan};
use crate::settings;
use crate::wording::{indented, titled, under_title};
use anyhow::{Result, bail, ensure};
use cuda_event::internal::Plain;
use std::ffi::{OsStr, OsString, c_int};
use std::io::{self, Write};

const FAILED: c_int = 1;
const STACK_LINES: usize = 12;
const OUTPUT_LINES: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// The first seed; each further run takes the next
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many seeds to try
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub program: Vec<OsString>,
}

/// Returns the exit status. `command` is the name by which we were called.
///
/// # Errors
///
/// An `io::Error` is the inner one if the program could not be started.
pub fn main(command: &OsStr, options: &Options) -> Result<io::Result<c_int>> {
    let outcome = search(command, options);
    if let Some(signal) = runner::stop_signal() {
        // SAFETY: this ends the process, as the signal would have if we had not caught it.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    outcome.map(Ok).or_else(|error| error.downcast().map(|NotStarted(error)| Err(error)))
}

fn search(command: &OsStr, Options { seed: first, runs, program }: &Options) -> Result<c_int> {
    ensure!(
        !privileges::are_raised_by(&program[0]),
        "the loader preloads nothing into a program that raises its privileges"
    );
    ensure!(
        std::env::var_os(exchange::VARIABLE).is_none(),
        "this is being searched for races already; leave one `find-races` out"
    );
    let mut runner = Runner::new(program, environment::changes(settings::inherited())?);
    say("first, a run with no delays");
    let plain = runner.run(&without_delays())?;
    if let Some(failure) = plain.failure {
        bail!(
            "the program {failure} with no delays; it has to pass before races can be looked for"
        );
    }
    let mut total = Findings::default();
    check_coverage(&plain.findings)?;
    for run in 1..=*runs {
        let seed = first.wrapping_add((run - 1).into());
        let outcome = runner.run(&Plan { seed, ..Plan::default() })?;
        let delays = delays(&outcome.findings);
        say(&format!("run {run} of {runs}, seed {seed}: {}; {delays}", ending(&outcome)));
        if outcome.failure.is_some() {
            explain(&mut runner, seed, &outcome)?;
            let words = program.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
            say("to repeat the failure:");
            print(&format!("{} find-races --seed {seed} --runs 1 -- {words}", quoted(command)));
            return Ok(FAILED);
        }
        total.add_counts(&outcome.findings);
    }
    check_coverage(&total)?;
    let runs = counted((*runs).into(), "run", "runs");
    say(&format!("no failure in {runs}; {}", delays(&total)));
    say_what_was_left_out(&total);
    say("that is evidence and not proof: a race shows only if the program's own checks notice it");
    Ok(0)
}

fn check_coverage(findings: &Findings) -> Result<()> {
    ensure!(
        findings.count(Count::Launches) > 0,
        "no launch was seen, so nothing was tested: the program did not use the GPU, \
         or did so in a process that was given a new environment"
    );
    ensure!(
        findings.count(Count::Refusals) == 0,
        "the driver refused the kernel that makes the delays, so the program was not fully tested"
    );
    Ok(())
}

fn say_what_was_left_out(total: &Findings) {
    if let count @ 1.. = total.count(Count::LeftOut) {
        let delays = counted(count, "delay", "delays");
        say(&format!("left out: {delays}, in streams that were held or already far behind"));
    }
    if let count @ 1.. = total.count(Count::ClosedGraphs) {
        let graphs = counted(count, "graph", "graphs");
        say(&format!("left out: the branches of {graphs} that cannot take delays"));
    }
}

fn explain(runner: &mut Runner<'_>, seed: u64, failed: &Outcome) -> Result<()> {
    show_output(failed);
    say("narrowing the delays down");
    let (mut last, mut last_failure) = (None, None);
    let verdict = narrowing::narrow(seed, &failed.findings, &mut |plan| {
        let mut outcome = runner.run(plan)?;
        let places = plan.only.as_ref().map_or(0, |only| only.len() as u64);
        let delays = match places {
            0 => "no delays".into(),
            _ => format!("delays at {}", counted(places, "place", "places")),
        };
        say(&format!("with {delays}: {}", ending(&outcome)));
        let result = (outcome.failure.is_some(), std::mem::take(&mut outcome.findings));
        last_failure = outcome.failure.or(last_failure);
        last = Some(outcome);
        Ok(result)
    })?;
    match verdict {
        Verdict::Places { places, failures, rounds } => {
            // A wait that is missing seldom causes a hang, so that cause is not claimed. Only the
            // last failure is sure to come from these places, and the first may be of another kind.
            say(match last_failure {
                Some(Failure::Hung(_)) => "the program hangs if this work is late:",
                _ => "something did not wait for this work, or for work behind it in its stream:",
            });
            places.iter().flat_map(place_lines).for_each(|line| print(&line));
            say(&format!(
                "with only that delayed, {failures} of {rounds} runs failed; with no delays, none of {}",
                rounds + 2
            ));
            say("next: see what else uses that work's memory, unless a time limit is what failed");
        }
        Verdict::FailsByItself => {
            last.iter().for_each(show_output);
            bail!("the program sometimes fails with no delays, so no delay can be blamed");
        }
        Verdict::TooRare => {
            say("the failure is too rare to narrow, and may have nothing to do with the delays");
        }
        Verdict::TooMany(places) => {
            say(&format!(
                "narrowing stopped at {places} places, which are too many to show a cause"
            ));
        }
    }
    Ok(())
}

fn place_lines(place: &Description) -> Vec<String> {
    let mut origin = titled("launched from", &place.stack, STACK_LINES);
    if origin.is_empty() {
        origin = under_title("launched from", place.native_stack.clone());
        origin.push(place.position.clone());
    }
    indented([place.work.clone()].into_iter().chain(indented(origin)).collect()).collect()
}

fn show_output(outcome: &Outcome) {
    let lines: Vec<&str> = outcome.output.trim_end().lines().collect();
    for line in &lines[lines.len().saturating_sub(OUTPUT_LINES)..] {
        print(&format!("  | {}", Plain(line)));
    }
}

fn ending(outcome: &Outcome) -> String {
    outcome.failure.map_or("passed".into(), |failure| failure.to_string())
}

fn delays(findings: &Findings) -> String {
    let launches = counted(findings.count(Count::Launches), "launch", "launches");
    let mut text = format!("delayed {} of {launches}", findings.count(Count::Delayed));
    if let count @ 1.. = findings.count(Count::DelayedInGraphs) {
        text += &format!(", and {} in graphs", counted(count, "branch", "branches"));
    }
    text
}

fn counted(count: u64, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

fn say(message: &str) {
    print(&format!("cuda-event: {message}"));
}

/// A closed pipe stops us by its signal.
fn print(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}
