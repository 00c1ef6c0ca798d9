//! Frames and stacks as data, which outlive their code and can be sent to another process.

use super::paths::library_name;
use cuda_event::internal::{Plain, shortened};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt::{self, Display};
use std::sync::Arc;

/// What is shown of a path and a name, in bytes.
const MAX_PATH: usize = 160;
const MAX_FUNCTION: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    pub path: Arc<str>,
    pub line: u32,
    pub function: Arc<str>,
}

impl Frame {
    pub fn gap() -> Self {
        Self { path: "<more frames>".into(), line: 0, function: "".into() }
    }

    /// Returns whether this stands for the middle of a very deep stack, which is left out.
    pub fn is_gap(&self) -> bool {
        self.line == 0
    }

    /// Returns false for installed libraries, the standard library, and generated code.
    pub fn is_users(&self) -> bool {
        // `dataclasses` and others make methods from text, under the name that `python -c` has.
        let is_generated = &*self.path == "<string>" && self.function.starts_with("__");
        !is_generated && library_name(&self.path).is_none()
    }
}

/// Writes `path:line in function`, escaped. A long path loses its start.
impl Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = Plain(&self.path).to_string();
        let excess = path.len().saturating_sub(MAX_PATH);
        let end = (excess..).find_map(|start| path.get(start..)).unwrap_or_default();
        write!(f, "{}{end}", if excess > 0 { "..." } else { "" })?;
        if self.is_gap() {
            return Ok(());
        }
        write!(f, ":{} in {}", self.line, shortened(&Plain(&self.function), MAX_FUNCTION))
    }
}

/// A thread's frames, innermost first. Clones share them, and an empty stack has no memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stack(Option<Arc<[Frame]>>);

impl Stack {
    pub fn frames(&self) -> &[Frame] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Returns the user's innermost frame, or else the innermost.
    pub fn users_frame(&self) -> Option<&Frame> {
        self.frames().iter().find(|frame| frame.is_users()).or(self.frames().first())
    }
}

impl From<Vec<Frame>> for Stack {
    fn from(frames: Vec<Frame>) -> Self {
        Self((!frames.is_empty()).then(|| frames.into()))
    }
}

impl Serialize for Stack {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.frames().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Stack {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(path: &str, function: &str) -> Frame {
        Frame { path: path.into(), line: 7, function: function.into() }
    }

    #[test]
    fn a_frame_is_shown_as_one_short_line_of_text() {
        assert_eq!(frame("é/a.py", "step").to_string(), "é/a.py:7 in step");
        assert_eq!(frame("a\n.py", "\x1b[2J").to_string(), r"a\n.py:7 in \u{1b}[2J");
        let long = frame(&("é\x07".repeat(900) + "/a.py"), &"\x07".repeat(900)).to_string();
        assert!(long.starts_with("...") && long.contains("/a.py:7 in ") && long.len() < 256);
    }

    #[test]
    fn a_stack_is_stored_as_a_list_of_frames() {
        let one = Stack::from(vec![frame("a.py", "f")]);
        let cases =
            [(one, r#"[{"path":"a.py","line":7,"function":"f"}]"#), (Stack::default(), "[]")];
        for (stack, json) in cases {
            assert_eq!(serde_json::to_string(&stack).unwrap(), json);
            assert_eq!(serde_json::from_str::<Stack>(json).unwrap(), stack);
        }
    }

    #[test]
    fn the_users_frame_is_the_innermost_that_they_wrote() {
        let library = frame("/env/site-packages/torch/a.py", "f");
        let frames =
            [library.clone(), frame("<string>", "__init__"), frame("<string>", "<module>")];
        assert_eq!(Stack::from(frames.to_vec()).users_frame(), Some(&frames[2]));
        assert_eq!(Stack::from(frames[..2].to_vec()).users_frame(), Some(&library));
    }
}
