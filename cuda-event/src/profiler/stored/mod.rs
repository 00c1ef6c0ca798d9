//! A profile as JSON that loads again. Every release reads all the formats before it.
//!
//! The files here fix those formats, so a released one never changes. Each has a sample in
//! `cuda-event-py/tests/stored`.

mod format_1;
mod format_2;

use crate::profiler::report::Profile;
use serde::Deserialize;
use std::io::{self, BufWriter, Write};

impl Profile {
    /// Writes the whole profile, in a form that [`load`](Self::load) reads in this release and in
    /// every later one.
    pub fn save(&self, output: impl Write) -> io::Result<()> {
        let mut output = BufWriter::new(output);
        format_2::write(self, &mut output)?;
        output.flush()
    }

    /// Reads a profile that [`save`](Self::save) wrote. It needs no driver.
    ///
    /// # Errors
    ///
    /// [`InvalidData`](io::ErrorKind::InvalidData) for anything else, or one from a later release.
    pub fn load(saved: &[u8]) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let invalid = |text: String| io::Error::new(io::ErrorKind::InvalidData, text);
        let damaged = |error| invalid(format!("this is not a whole saved profile: {error}"));
        // One check of the whole text is quicker than the parser's check of each string.
        let saved =
            std::str::from_utf8(saved).map_err(serde::de::Error::custom).map_err(damaged)?;
        // Reading the version alone takes a pass of its own, which today's format can do without.
        let as_current = serde_json::from_str::<format_2::Stored>(saved);
        let format = match &as_current {
            Ok(stored) => stored.format,
            Err(_) => serde_json::from_str::<Version>(saved).map_err(damaged)?.format,
        };
        let stored = match format {
            1 => format_1::read(saved),
            format_2::FORMAT => as_current,
            _ => {
                return Err(invalid(
                    "a later cuda-event stored this profile; upgrade to read it".into(),
                ));
            }
        };
        let profile = stored.map_err(damaged)?.into_profile();
        profile.ok_or_else(|| {
            invalid("this saved profile lacks a track or a thread that it uses".into())
        })
    }
}
