//! A job's folder. It holds *inquiries*, which are folders with the names 1, 2 and so on.
//!
//! A rank in trouble makes the next one, and every rank writes its answer there. The rank that
//! makes `.judge` in it prints the verdict, and then closes the inquiry: in a shared folder it adds
//! a last file, and otherwise it removes everything. A process ignores the inquiries from before
//! its own start, so no clock is needed to keep attempts apart.

use super::files;
use super::job::Job;
use super::stored::Closing;
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};

pub const CLOSING: &str = "verdict.json";
pub const ROSTER: &str = "ranks";
const JUDGE: &str = ".judge";
/// It marks an inquiry whose first rank has faulted, or is about to abort.
const FATAL: &str = ".fatal";

pub struct Folder {
    path: PathBuf,
    pub is_shared: bool,
    /// The number of the last inquiry that we have seen.
    last: u64,
    /// On one host, the numbers start again whenever the folder is made anew.
    inode: Option<u64>,
}

#[derive(Clone)]
pub struct Inquiry {
    pub path: PathBuf,
    inode: Option<u64>,
}

pub fn file_of(rank: u32) -> String {
    format!("rank-{rank}.json")
}

pub fn number_of(inquiry: &Path) -> Option<u64> {
    inquiry.file_name()?.to_str()?.parse::<u32>().ok().map(u64::from)
}

impl Inquiry {
    pub fn is_fatal(&self) -> bool {
        self.path.join(FATAL).exists()
    }

    /// Shows that the rank is alive but has no answer, so that it is not blamed for its silence.
    pub fn abstain(&self, rank: u32) {
        files::write_empty(&self.path.join(file_of(rank)));
    }

    pub fn has_answers(&self) -> bool {
        let paths = files::list(&self.path).unwrap_or_default();
        paths.iter().any(|it| it.metadata().is_ok_and(|it| it.len() > 0))
    }
}

impl Folder {
    pub fn new(job: &Job, shared: Option<&Path>) -> Self {
        let path = shared.map_or_else(|| files::on_this_host(&job.name), |it| it.join(&job.name));
        let earlier = files::list(&path).unwrap_or_default();
        let last = earlier.iter().filter_map(|it| number_of(it)).max().unwrap_or(0);
        Self { inode: files::own_folder(&path), path, is_shared: shared.is_some(), last }
    }

    pub fn make(&self) -> Result<()> {
        if let Some(parent) = self.path.parent().filter(|_| self.is_shared) {
            let failed = || format!("cannot make {}", parent.display());
            fs::create_dir_all(parent).with_context(failed)?;
        }
        files::make_own_folder(&self.path)
    }

    pub fn roster(&self) -> PathBuf {
        self.path.join(ROSTER)
    }

    /// Returns `None` if this host has no folder for the job, as while it is healthy.
    fn path_of_next(&mut self) -> Option<PathBuf> {
        if !self.is_shared {
            let inode = files::own_folder(&self.path);
            if std::mem::replace(&mut self.inode, inode) != inode {
                self.last = 0;
            }
            inode?;
        }
        Some(self.path.join((self.last + 1).to_string()))
    }

    fn enter(&mut self, path: PathBuf) -> Inquiry {
        self.last += 1;
        Inquiry { path, inode: self.inode }
    }

    /// Returns the latest inquiry, if it is new to us.
    pub fn new_inquiry(&mut self) -> Option<Inquiry> {
        let mut latest = None;
        while let Some(path) = self.path_of_next().filter(|it| files::has_appeared(it)) {
            latest = Some(self.enter(path));
        }
        // Anybody can take the job's name in a shared folder.
        latest.filter(|_| !self.is_shared || self.make().is_ok())
    }

    /// Returns the next inquiry, and whether we have made it.
    pub fn open(&mut self, is_fatal: bool) -> Result<(Inquiry, bool)> {
        self.make()?;
        let path = self.path_of_next().context("the job's folder has been removed")?;
        let is_ours = files::make_folder(&path)?;
        if is_ours && is_fatal {
            files::make_folder(&path.join(FATAL))?;
        }
        Ok((self.enter(path), is_ours))
    }

    pub fn has_judge(&self, inquiry: &Inquiry) -> bool {
        files::has_appeared(&inquiry.path.join(JUDGE)) || self.is_closed(inquiry)
    }

    /// Returns whether we have become its judge.
    pub fn claim(&self, inquiry: &Inquiry) -> bool {
        !self.has_judge(inquiry) && files::make_folder(&inquiry.path.join(JUDGE)).unwrap_or(false)
    }

    pub fn is_closed(&self, inquiry: &Inquiry) -> bool {
        match self.is_shared {
            true => files::has_appeared(&inquiry.path.join(CLOSING)),
            false => files::own_folder(&self.path) != inquiry.inode || !inquiry.path.exists(),
        }
    }

    pub fn close(&mut self, inquiry: &Inquiry, closing: &Closing) -> Result<()> {
        if self.is_shared {
            return files::write(&inquiry.path.join(CLOSING), closing);
        }
        self.abandon(inquiry);
        Ok(())
    }

    /// Removes what must not stay on the host.
    pub fn abandon(&mut self, inquiry: &Inquiry) {
        if !self.is_shared {
            // The judge of a later inquiry will remove the rest.
            let has_later = self.path_of_next().is_some_and(|next| next.exists());
            files::remove(if has_later { &inquiry.path } else { &self.path });
        }
    }
}
