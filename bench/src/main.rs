//! Runs cuda-event, the raw driver and the peers, interleaved, and prints one line for each target.
//!
//! Arguments name the sections to run. With none, all are run.

mod accuracy;
mod awaiting;
mod blocking;
mod calls;
mod counters;
mod crowded;
mod decode;
mod gpu;
mod idle;
mod libraries;
mod load;
mod measure;
mod observer;
mod opencl;
mod profiler;
mod race;
mod scale;
mod server;
mod unchanged;
mod ways;

use cuda_event::Context;
use gpu::{Gpu, Result};
use std::process::Command;
use std::time::Instant;

/// Each of these is a script in `python`, a folder beside this program.
const PYTHON_SECTIONS: [&str; 9] = [
    "python",
    "spans",
    "kernels",
    "models",
    "run",
    "idle-time",
    "races",
    "profile-uses",
    "start-up",
];

type Section = fn(&'static Gpu) -> Result;

const SECTIONS: &[(&str, Section)] = &[
    ("calls", calls::run),
    ("idle", idle::run),
    ("decode", decode::run),
    ("blocking", blocking::run),
    ("await", awaiting::lateness),
    ("server", server::run),
    ("scale", scale::run),
    ("crowds", load::crowds::run),
    ("neighbours", load::neighbours::run),
    ("threads", load::threads::run),
    ("accuracy", accuracy::run),
    ("cupti", accuracy::against_cupti),
    ("verdicts", accuracy::verdicts),
    ("traps", accuracy::traps),
    ("profiler", profiler::cost),
    ("scopes", profiler::in_a_server),
    ("counters", counters::run),
    ("opencl", opencl::run),
    // Waits take a while to notice that the crowd has gone, so no timed wait follows this.
    ("crowded", crowded::run),
    // Last, so that the others fill its minute.
    ("drift", profiler::drift),
];

fn main() -> Result {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    if chosen.len() == 2 && chosen[0] == crowded::BUSY {
        crowded::keep_busy(chosen[1].parse()?);
        return Ok(());
    }
    if chosen.len() == 2 && chosen[0] == counters::peer::FLAG {
        return counters::serve(&chosen[1]);
    }
    if chosen.len() == 2 && chosen[0] == race::FLAG {
        return race::run(chosen[1] == "mended");
    }
    if chosen == [unchanged::FLAG] {
        return unchanged::serve();
    }
    if chosen == [profiler::idle_neighbours::FLAG] {
        return profiler::idle_neighbours::rest();
    }
    let names: Vec<_> = SECTIONS.iter().map(|(name, _)| *name).chain(PYTHON_SECTIONS).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(
            format!("there is no section {unknown}; choose from {}", names.join(" ")).into()
        );
    }
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|choice| choice == name);
    // These come first, because they would be disturbed by this process's context.
    let mut failed = Vec::new();
    for name in PYTHON_SECTIONS.into_iter().filter(|name| is_chosen(name)) {
        let file = format!("python/{}.py", name.replace('-', "_"));
        let script = std::env::current_exe()?.with_file_name(file);
        if !Command::new("python3").arg(script).status()?.success() {
            failed.push(name);
        }
    }
    let sections: Vec<_> = SECTIONS.iter().filter(|(name, _)| is_chosen(name)).collect();
    if !sections.is_empty() {
        run_sections(&sections)?;
    }
    if failed.is_empty() {
        Ok(())
    } else {
        Err(format!("these failed: {}", failed.join(" ")).into())
    }
}

fn run_sections(sections: &[&(&str, Section)]) -> Result {
    let ctx = Context::primary(0)?;
    if support::is_simulated() {
        return Err("the benchmarks do not run on the simulated driver".into());
    }
    let _cust = cust::quick_init()?;
    let gpu = Box::leak(Box::new(Gpu {
        kernels: support::Kernels::load(&ctx)?,
        cudarc: cudarc::driver::CudaContext::new(0)?,
        cuda_core: cuda_core::Context::new(0)?,
        ctx,
    }));
    println!("device: {}", support::device_name()?);
    profiler::start_minute(gpu)?;
    for (name, section) in sections {
        println!("\n[{name}]");
        let began = Instant::now();
        section(gpu)?;
        println!("({:.0?})", began.elapsed());
    }
    Ok(())
}
