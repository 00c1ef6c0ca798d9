//! Draws the pictures in docs/, from a real run's output.

use anyhow::{Context, Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde_json::Value;
use std::path::Path;
use xshell::Shell;

const FONT: (&str, u32) = ("sans-serif", 16);
const OURS: RGBColor = RGBColor(0, 114, 178);
const THEIRS: RGBColor = RGBColor(110, 110, 110);

pub fn run(sh: &Shell, bench: Option<&Path>, trace: Option<&Path>) -> Result<()> {
    type Draw = fn(&str) -> Result<String>;
    for (input, draw, output) in
        [(bench, idle as Draw, "docs/idle.svg"), (trace, timeline, "docs/timeline.svg")]
    {
        if let Some(input) = input {
            let picture = draw(&sh.read_file(std::path::absolute(input)?)?);
            sh.write_file(
                output,
                picture.with_context(|| format!("could not draw {}", input.display()))?,
            )?;
            eprintln!("Wrote {output}");
        }
    }
    Ok(())
}

fn idle(bench: &str) -> Result<String> {
    let mut points = Vec::new();
    for line in bench.lines() {
        if let ["plot", name, idle, cpu] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
            points.push((name, cpu.parse::<f64>()?, idle.parse::<f64>()?));
        }
    }
    ensure!(!points.is_empty(), "it has no `plot` lines; save the output of `cargo xtask bench`");
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (760, 460)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("Launching and waiting for 5 ms steps (lower left is better)", FONT)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(60)
        .build_cartesian_2d(0.0..110.0, (8.0..1000.0).log_scale())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(FONT)
        .x_desc("CPU, % of one core")
        .y_desc("median GPU idle time a step, µs")
        .draw()?;
    points.sort_by(|a, b| a.2.total_cmp(&b.2));
    let mut labels: Vec<(i32, i32)> = Vec::new();
    for (name, cpu, idle) in points {
        let (x, y) = chart.backend_coord(&(cpu, idle));
        let colour = if name.starts_with("cuda-event") { OURS } else { THEIRS };
        // Each label goes above any earlier one that it would cover.
        let label_y = labels
            .iter()
            .filter(|other| (other.0 - x).abs() < 200)
            .fold(y, |y, other| y.min(other.1 - 16));
        let (offset, side) = if cpu > 60.0 { (-10, HPos::Right) } else { (10, HPos::Left) };
        area.draw(&Circle::new((x, y), 5, colour.filled()))?;
        area.draw(&Text::new(
            name,
            (x + offset, label_y),
            FONT.into_font().color(&colour).pos(Pos::new(side, VPos::Center)),
        ))?;
        labels.push((x, label_y));
    }
    drop((chart, area));
    Ok(svg)
}

fn timeline(trace: &str) -> Result<String> {
    let trace: Value = serde_json::from_str(trace)?;
    let events = trace["traceEvents"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|event| event["cat"] == "device");
    let (mut rows, mut bars) = (Vec::new(), Vec::new());
    for event in events {
        let number =
            |key: &str| event[key].as_f64().with_context(|| format!("an event has no {key}"));
        let name = event["name"].as_str().unwrap_or_default();
        if !rows.contains(&name) {
            rows.push(name);
        }
        bars.push((name, number("ts")? / 1e3, number("dur")? / 1e3));
    }
    ensure!(!bars.is_empty(), "it has no device scopes; use the trace.json of `cargo xtask demo`");
    let first = bars.iter().map(|bar| bar.1).fold(f64::INFINITY, f64::min);
    let length = bars.iter().map(|bar| bar.1 + bar.2 - first).fold(0.0, f64::max);

    let mut svg = String::new();
    let area =
        SVGBackend::with_string(&mut svg, (760, 70 + 36 * rows.len() as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .margin_left(90)
        .x_label_area_size(44)
        .build_cartesian_2d(0.0..length, rows.len() as f64..0.0)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .label_style(FONT)
        .x_desc("ms (one colour for each chunk)")
        .draw()?;
    for (row, name) in (0..).map(f64::from).zip(rows) {
        let (x, y) = chart.backend_coord(&(0.0, row + 0.5));
        area.draw(&Text::new(
            name,
            (x - 8, y),
            FONT.into_font().color(&BLACK).pos(Pos::new(HPos::Right, VPos::Center)),
        ))?;
        chart.draw_series(bars.iter().filter(|bar| bar.0 == name).enumerate().map(
            |(chunk, (_, start, duration))| {
                Rectangle::new(
                    [(start - first, row + 0.1), (start + duration - first, row + 0.9)],
                    Palette99::pick(chunk).mix(0.8).filled(),
                )
            },
        ))?;
    }
    drop((chart, area));
    Ok(svg)
}

#[test]
fn names_stay_text_and_the_wrong_file_is_explained() {
    assert!(idle("ok | x\r\nplot | a<b | 3.0 | 5.0\r\n").unwrap().contains("a&lt;b"));
    assert!(
        timeline(r#"{"traceEvents":[{"cat":"device","name":"<i>","ts":1,"dur":2}]}"#)
            .unwrap()
            .contains("&lt;i&gt;")
    );
    assert!(idle("{}").unwrap_err().to_string().contains("cargo xtask bench"));
    assert!(timeline("{}").unwrap_err().to_string().contains("cargo xtask demo"));
}
