//! The folder that gets the profile's files.

use super::flame;
use super::job::Process;
use crate::profile::plan::replace_file;
use std::path::{Path, PathBuf};
use std::{fs, io, slice};

const STACKS: &str = "stacks.folded";
const PICTURE: &str = "flame.svg";
/// The processes' recordings are in here while the program runs.
const RECORDINGS: &str = ".recordings";

pub struct Folder {
    /// As the user would write it.
    pub path: PathBuf,
    pub recordings: PathBuf,
    is_new: bool,
}

impl Folder {
    /// Takes the wanted folder. If that has a profile or is getting one, takes a numbered one inside it.
    pub fn claim(wanted: &Path) -> io::Result<Self> {
        let mut path = wanted.to_path_buf();
        for number in 2.. {
            if let Some(folder) = Self::claim_if_free(path)? {
                return Ok(folder);
            }
            path = wanted.join(number.to_string());
        }
        unreachable!("some number is free")
    }

    fn claim_if_free(path: PathBuf) -> io::Result<Option<Self>> {
        let (is_new, recordings) = (!path.exists(), std::path::absolute(&path)?.join(RECORDINGS));
        if has_profile(&path) {
            return Ok(None);
        }
        fs::create_dir_all(&path)?;
        // Of several commands that start at once, only one can make this.
        match fs::create_dir(&recordings) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            made => made.map(|()| Some(Self { path, recordings, is_new })),
        }
    }

    /// Writes the whole job's files. With several processes, each also gets a folder of its own.
    pub fn write(&self, processes: &[Process]) -> io::Result<()> {
        if !processes.is_empty() {
            write_files(&self.path, processes)?;
        }
        for process in processes.iter().filter(|_| processes.len() > 1) {
            write_files(&self.path.join(process.name.replace(' ', "-")), slice::from_ref(process))?;
        }
        Ok(())
    }

    pub fn describe(&self, processes: &[Process]) -> String {
        let each = if processes.len() > 1 { ", with a folder for each process" } else { "" };
        format!("{PICTURE} and {STACKS} are in {}{each}", self.path.display())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.recordings);
        // This fails unless it is empty.
        let _ = self.is_new.then(|| fs::remove_dir(&self.path));
    }
}

/// Looks wherever `Folder::write` may put files.
fn has_profile(folder: &Path) -> bool {
    let has_files = |folder: &Path| [STACKS, PICTURE].iter().any(|name| folder.join(name).exists());
    let is_for_a_process = |entry: &fs::DirEntry| {
        ["rank-", "process-"].iter().any(|it| entry.file_name().to_string_lossy().starts_with(it))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    has_files(folder) || entries.filter(is_for_a_process).any(|entry| has_files(&entry.path()))
}

fn write_files(folder: &Path, processes: &[Process]) -> io::Result<()> {
    let folded = flame::folded(processes);
    fs::create_dir_all(folder)?;
    replace_file(&folder.join(STACKS), folded.as_bytes())?;
    replace_file(&folder.join(PICTURE), &flame::picture(&folded)?)
}
