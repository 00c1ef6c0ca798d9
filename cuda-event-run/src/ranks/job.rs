//! Which job a process belongs to, and as which rank, by what its launcher put in its environment.

use super::files;
use super::processes::Entry;
use std::hash::{DefaultHasher, Hash, Hasher};

pub const MAX_SIZE: u32 = 1 << 20;

/// The names of one launcher's variables.
struct Launcher {
    rank: &'static str,
    size: &'static str,
    size_on_host: &'static str,
    /// These are the same for all ranks, and tell the job from others that run at the same time.
    identity: &'static [&'static str],
}

/// Each of these may have been started by a later one.
const LAUNCHERS: [Launcher; 4] = [
    Launcher {
        rank: "RANK",
        size: "WORLD_SIZE",
        size_on_host: "LOCAL_WORLD_SIZE",
        identity: &["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"],
    },
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        size_on_host: "OMPI_COMM_WORLD_LOCAL_SIZE",
        identity: &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
    },
    Launcher {
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        size_on_host: "MPI_LOCALNRANKS",
        identity: &["PMI_JOBID", "PMI_KVSNAME", "SLURM_STEP_ID"],
    },
    Launcher {
        rank: "SLURM_PROCID",
        size: "SLURM_NTASKS",
        size_on_host: "SLURM_STEP_TASKS_PER_NODE",
        identity: &["SLURM_STEP_ID"],
    },
];
const SCHEDULERS: [&str; 4] = ["SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "LSB_JOBID"];
/// Users can name a job with these, if its launcher does not.
const MEETING_PLACE: [&str; 2] = ["MASTER_ADDR", "MASTER_PORT"];

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// A later attempt may have the same name.
    pub name: String,
    pub size: u32,
    /// That of the process whose environment was read.
    pub rank: u32,
    pub is_on_one_host: bool,
    /// No variable names it, so ranks that another process has started are out of reach.
    pub is_known_by_parent: bool,
}

pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

impl Launcher {
    /// Returns the id and start of the nearest ancestor that is not a subshell or a rank's wrapper.
    fn parent_of_rank(&self, process: u32) -> Option<(u32, u64)> {
        let is_wrapper = |it: &Entry| {
            let sets_rank = || it.has_in_arguments(&format!("{}=", self.rank));
            it.is_forked || !it.is_blocked && (it.environment()(self.rank).is_some() || sets_rank())
        };
        let line = std::iter::successors(Entry::of(process), |it| Entry::of(it.parent));
        line.skip(1).find(|it| !is_wrapper(it)).map(|it| (it.id, it.started))
    }
}

impl Job {
    /// A process that has no rank is a job of its own.
    pub fn of_this_process() -> Self {
        Self::read(std::process::id(), |name| std::env::var(name).ok())
            .filter(|it| it.size > 1)
            .unwrap_or_else(|| {
                let name = name((host(), std::process::id(), std::time::SystemTime::now()));
                Self { name, size: 1, rank: 0, is_on_one_host: true, is_known_by_parent: false }
            })
    }

    pub fn of(process: &Entry) -> Option<Self> {
        Self::read(process.id, process.environment())
    }

    fn read(process: u32, variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.trim().parse::<u32>().ok();
        let (launcher, rank) = LAUNCHERS.iter().find_map(|it| Some((it, number(it.rank)?)))?;
        let size = number(launcher.size).filter(|size| rank < *size && *size <= MAX_SIZE)?;
        let is_loopback = |it: String| it.starts_with("127.") || it == "localhost" || it == "::1";
        let is_on_one_host = match variable(launcher.size_on_host) {
            Some(_) => number(launcher.size_on_host) == Some(size),
            None => variable("MASTER_ADDR").is_some_and(is_loopback),
        };
        let identity = launcher.identity.iter().chain(&SCHEDULERS).map(|name| variable(name));
        let mut identity = Vec::from_iter(identity);
        if identity.iter().all(Option::is_none) {
            identity = MEETING_PLACE.map(&variable).into();
        }
        let is_known_by_parent = identity.iter().all(Option::is_none);
        let parent = is_known_by_parent.then(|| (host(), launcher.parent_of_rank(process)));
        // Each host counts torchrun's restarts for itself, so they may disagree.
        let here = is_on_one_host.then(|| (host(), variable("TORCHELASTIC_RESTART_COUNT")));
        let name = name((launcher.rank, size, identity, parent, here));
        Some(Self { name, size, rank, is_on_one_host, is_known_by_parent })
    }
}

fn name(identity: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    (files::user(), identity).hash(&mut hasher);
    format!("job-{:016x}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(environment: &str) -> Option<Job> {
        let pairs = || environment.split(' ').filter_map(|pair| pair.split_once('='));
        Job::read(std::process::id(), |name| Some(pairs().find(|pair| pair.0 == name)?.1.into()))
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank_and_size() {
        let slurm = "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_STEP_TASKS_PER_NODE=1(x2)";
        let cases = [
            (slurm.into(), (1, 2, false)),
            (format!("RANK=9 WORLD_SIZE=16 LOCAL_WORLD_SIZE=8 {slurm}"), (9, 16, false)),
            (format!("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 {slurm}"), (3, 4, false)),
            ("PMI_RANK=0 PMI_SIZE=2 MPI_LOCALNRANKS=2".into(), (0, 2, true)),
            ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=localhost".into(), (0, 2, true)),
        ];
        for (environment, expected) in cases {
            let Job { rank, size, is_on_one_host, .. } = job(&environment).unwrap();
            assert_eq!((rank, size, is_on_one_host), expected);
        }
        for odd in ["", "RANK=3", "RANK=-1 WORLD_SIZE=2", "RANK=2 WORLD_SIZE=2"] {
            assert_eq!(job(odd), None);
        }
    }

    #[test]
    fn ranks_agree_on_a_name_that_other_jobs_lack() {
        let name = |more| job(&format!("{more} RANK=0 WORLD_SIZE=4 MASTER_PORT=1")).unwrap().name;
        assert_eq!(name(""), name("RANK=3 SLURM_STEP_ID=7 TORCHELASTIC_RESTART_COUNT=1"));
        for other in ["MASTER_PORT=2", "TORCHELASTIC_RUN_ID=a", "SLURM_JOB_ID=5", "WORLD_SIZE=5"] {
            assert_ne!(name(""), name(other));
        }
    }
}
