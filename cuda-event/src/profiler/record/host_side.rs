//! What every open scope keeps on the host, whether it times the host or a device.

use crate::os::lock::unpoisoned;
use crate::profiler::model::{Arguments, Ending, Label, TrackLabel};
use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;

#[derive(Debug)]
pub(super) struct HostSide {
    pub label: Arc<Label>,
    arguments: Arguments,
    pub is_sampled: bool,
    /// Shows the scope to NVIDIA's profilers until it is dropped. Scopes can cross and change
    /// threads, so this is a free range, and not one on a thread's stack.
    #[cfg(feature = "nvtx")]
    _range: nvtx::Range,
}

impl HostSide {
    pub fn start(name: Cow<'static, str>, track: Option<Arc<TrackLabel>>) -> Self {
        let label = Label::now(name, track);
        Self {
            #[cfg(feature = "nvtx")]
            _range: nvtx::Range::new(c_text(&label.name)),
            label,
            arguments: Arguments::default(),
            is_sampled: false,
        }
    }

    pub fn set_argument(&mut self, key: &str, value: &dyn Display) {
        self.arguments.set(key, value);
        if self.label.track.is_some() {
            *unpoisoned(self.label.arguments.lock()) = self.arguments.clone();
        }
    }

    pub fn end(&mut self, causes: Box<[u64]>) -> Ending {
        let arguments = std::mem::take(&mut self.arguments);
        Ending {
            host_duration: self.label.began.elapsed(),
            arguments,
            causes,
            is_sampled: self.is_sampled,
        }
    }
}

/// NVTX takes C strings, so a NUL is spelt out.
#[cfg(feature = "nvtx")]
fn c_text(name: &str) -> nvtx::Str {
    std::ffi::CString::new(name.replace('\0', "\\0")).unwrap_or_default().into()
}
