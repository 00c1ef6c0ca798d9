//! Words a job's profile as one screen. Every share is of the whole time, so all can be compared.

use super::rows::{Row, Rows, Shares, Table};
use crate::profile::recording::{Use, Weight};

/// A share that rests on fewer samples is uncertain by more than a tenth.
const FEW_SAMPLES: u64 = 100;
/// In percent: a row below the first is not listed, and one from the second on gets a cure.
const SMALL: f64 = 0.5;
const LARGE: f64 = 5.0;
/// Where a row's text starts.
const INDENT: &str = "          ";

const FOR_LOADER: &str = "load in more processes, with the DataLoader's num_workers and pin_memory";
const FOR_WAIT: &str =
    "keep the value on the device, wait less often, or copy through pinned memory";
const FOR_COMMUNICATION: &str = "overlap it with other work, and look for a rank that comes late";

struct Screen {
    lines: Vec<String>,
    /// The seconds of all the devices together.
    seconds: f64,
    given_cures: Vec<&'static str>,
}

/// What a table says of a row besides its share.
struct Wording {
    text: String,
    cure: Option<&'static str>,
}

pub fn lines(rows: &Rows) -> Vec<String> {
    let Shares { all, idle, .. } = rows.whole;
    let mut screen = Screen { lines: Vec::new(), seconds: all.seconds, given_cures: Vec::new() };
    let count = rows.devices.len();
    screen.lines.push(format!(
        "cuda-event profile: the {} idle for {:.1}% of {:.1} s ({} samples)",
        if count == 1 { "device was" } else { "devices were" },
        screen.percent(idle),
        all.seconds / count as f64,
        all.samples,
    ));
    if count > 1 {
        screen.devices(&rows.devices);
    }
    let plain = |_: (), label: &str, _: &Row| Wording { text: label.into(), cure: None };
    screen.table("Idle time by line", &rows.idle_lines, 6, idle_line);
    screen.table("Idle time after waits that drained the device", &rows.waits, 3, wait);
    screen.table("Busy time by launching line", &rows.busy_lines, 4, plain);
    screen.table("Busy time by kernel", &rows.kernels, 5, plain);
    screen.table(
        "Communication, with nothing beside it",
        &rows.communication,
        2,
        |(), label, _| Wording { text: label.into(), cure: Some(FOR_COMMUNICATION) },
    );
    screen.lines
}

fn idle_line((used, is_in_loader): (Use, bool), label: &str, row: &Row) -> Wording {
    let (kind, cure) = match used {
        Use::SmallLaunches => {
            ("many small launches", "launch less often: use a larger batch, fusion or a CUDA graph")
        }
        Use::Waiting => ("in or just after a wait", FOR_WAIT),
        Use::Held => {
            ("a stream that is held", "give the device other work meanwhile, in another stream")
        }
        _ if is_in_loader => ("loading data", FOR_LOADER),
        _ => {
            ("host code", "speed this up, move it to the device, or run it while the device works")
        }
    };
    let via = row.main_library_frame().map(|frame| format!("\nvia {frame}")).unwrap_or_default();
    Wording { text: format!("{label}: {kind}{via}"), cure: Some(cure) }
}

fn wait((): (), label: &str, row: &Row) -> Wording {
    let (line, via) = label.split_at(label.find('\n').unwrap_or(label.len()));
    let times = if row.count == 1 { "once".into() } else { format!("{} times", row.count) };
    Wording { text: format!("{line}: {times}{via}"), cure: Some(FOR_WAIT) }
}

fn percent(part: Weight, seconds: f64) -> f64 {
    100.0 * part.seconds / seconds
}

fn note_if_few(samples: u64) -> String {
    match samples {
        0 | FEW_SAMPLES.. => String::new(),
        1 => " (1 sample)".into(),
        _ => format!(" ({samples} samples)"),
    }
}

impl Screen {
    fn percent(&self, part: Weight) -> f64 {
        percent(part, self.seconds)
    }

    fn devices(&mut self, devices: &[(String, Shares)]) {
        self.lines.extend([String::new(), "    idle  communication  seconds".into()]);
        for (name, Shares { all, idle, communication }) in devices {
            let [idle, communication] = [idle, communication].map(|it| percent(*it, all.seconds));
            let (seconds, few) = (all.seconds, note_if_few(all.samples));
            self.lines
                .push(format!("{idle:7.1}% {communication:13.1}% {seconds:8.1}  {name}{few}"));
        }
    }

    /// Lists the largest rows, and then the share of the rest.
    fn table<Kind: Copy>(
        &mut self,
        title: &str,
        table: &Table<Kind>,
        most: usize,
        word: impl Fn(Kind, &str, &Row) -> Wording,
    ) {
        let mut rows = Vec::from_iter(table);
        rows.sort_by(|(_, one), (_, other)| other.weight.seconds.total_cmp(&one.weight.seconds));
        if !rows.is_empty() {
            self.lines.extend([String::new(), title.into()]);
        }
        let large = rows.iter().take_while(|(_, row)| self.percent(row.weight) >= SMALL).count();
        let (listed, rest) = rows.split_at(large.clamp(1, most).min(rows.len()));
        for ((kind, label), row) in listed {
            self.row(row.weight, word(*kind, label, row));
        }
        let mut weight = Weight::default();
        rest.iter().for_each(|(_, row)| weight += row.weight);
        if self.percent(weight) >= SMALL {
            self.row(weight, Wording { text: format!("{} more", rest.len()), cure: None });
        }
    }

    fn row(&mut self, weight: Weight, Wording { text, cure }: Wording) {
        let (percent, mut lines) = (self.percent(weight), text.lines());
        let first = lines.next().unwrap_or_default();
        self.lines.push(format!("{percent:7.1}%  {first}{}", note_if_few(weight.samples)));
        self.lines.extend(lines.map(|line| format!("{INDENT}{line}")));
        if let Some(cure) = cure.filter(|it| percent >= LARGE && !self.given_cures.contains(it)) {
            self.given_cures.push(cure);
            self.lines.push(format!("{INDENT}usual cure: {cure}"));
        }
    }
}
