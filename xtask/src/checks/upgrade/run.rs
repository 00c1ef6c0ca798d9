//! Runs the manual's programs, in the shell's current folder.

use crate::cargo::cargo;
use crate::manual::{Language, Program};
use anyhow::{Result, ensure};
use std::fmt::Write;
use xshell::{Shell, cmd};

pub struct Failure<'a> {
    pub program: &'a Program,
    pub output: String,
}

/// `dependencies` are the lines under `[dependencies]` in the Rust programs' manifest.
pub fn failures<'a>(
    sh: &Shell,
    programs: &'a [Program],
    dependencies: &str,
) -> Result<Vec<Failure<'a>>> {
    let (in_rust, in_python): (Vec<_>, Vec<_>) =
        programs.iter().partition(|program| program.language == Language::Rust);
    let mut failures = rust(sh, &in_rust, dependencies)?;
    for page in in_python.chunk_by(|a, b| a.page == b.page) {
        failures.extend(python(sh, page)?);
    }
    Ok(failures)
}

/// Runs each program as a doc test, which is how today's manual is tested.
fn rust<'a>(sh: &Shell, programs: &[&'a Program], dependencies: &str) -> Result<Vec<Failure<'a>>> {
    let mut library = String::new();
    for (index, Program { fence, code, .. }) in programs.iter().enumerate() {
        // The simulated driver cannot run a kernel that a program compiles.
        let build_only = if code.contains("nvrtc") { ",no_run" } else { "" };
        // Otherwise one program that does not build would have all the others built twice.
        let block = format!("```{fence}{build_only},standalone_crate\n{code}```");
        writeln!(library, "#[doc = {block:?}]\nmod program_{index} {{}}")?;
    }
    sh.write_file("src/lib.rs", library)?;
    let package = "[workspace]\n[package]\nname = 'manual'\nedition = '2024'\n\
                   [profile.dev]\ndebug = 'line-tables-only'";
    sh.write_file("Cargo.toml", format!("{package}\n[dependencies]\n{dependencies}"))?;
    cargo(sh, "build -q").run()?;

    let output = cargo(sh, "test --doc -- --color never").ignore_status().output()?;
    let (report, errors) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    let mut failures = Vec::new();
    for (index, &program) in programs.iter().enumerate() {
        let name = format!("src/lib.rs - program_{index} ");
        match report.split("\n---- ").find(|section| section.starts_with(&name)) {
            Some(output) => failures.push(Failure { program, output: output.into() }),
            None => ensure!(
                report.lines().any(|line| line.contains(&name) && line.ends_with("... ok")),
                "the program in {} was not run:\n{report}{errors}",
                program.link
            ),
        }
    }
    Ok(failures)
}

/// A page's programs continue each other, so each runs after the earlier ones that work.
fn python<'a>(sh: &Shell, page: &[&'a Program]) -> Result<Vec<Failure<'a>>> {
    let (mut failures, mut working) = (Vec::new(), String::new());
    for &program in page {
        let code = format!("{working}{}", program.code);
        sh.write_file("program.py", &code)?;
        let output = cmd!(sh, "python3 -B program.py").ignore_status().output()?;
        if output.status.success() {
            working = code;
        } else {
            let output = format!("{}{}", String::from_utf8_lossy(&output.stderr), output.status);
            failures.push(Failure { program, output });
        }
    }
    Ok(failures)
}
