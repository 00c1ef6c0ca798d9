//! Finds the programs in the manual.

#[cfg(test)]
mod tests;

use anyhow::Result;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Parser, Tag, TagEnd};
use xshell::{Shell, cmd};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Rust,
    Python,
}

pub struct Program {
    pub page: String,
    /// The page, and the section's anchor unless the program comes before the first section.
    pub link: String,
    pub language: Language,
    /// The words after the opening fence, such as `rust,no_run`.
    pub fence: String,
    pub code: String,
}

pub fn programs(sh: &Shell, commit: &str) -> Result<Vec<Program>> {
    let files = cmd!(sh, "git ls-tree -r -z --name-only {commit}").read()?;
    let is_page = |file: &&str| {
        file.ends_with("README.md") || (file.starts_with("docs/") && file.ends_with(".md"))
    };
    let mut programs = Vec::new();
    // Git gives a symbolic link's target as its text, so a linked page is read only once.
    for page in files.split('\0').filter(is_page) {
        programs.extend(on_page(page, &cmd!(sh, "git show {commit}:{page}").read()?));
    }
    Ok(programs)
}

pub fn on_page(page: &str, markdown: &str) -> Vec<Program> {
    let (mut programs, mut link) = (Vec::new(), page.to_owned());
    let mut events = Parser::new(markdown);
    while let Some(event) = events.next() {
        match event {
            Event::Start(Tag::Heading { level, .. }) if level > HeadingLevel::H1 => {
                let heading = text_until(&mut events, TagEnd::Heading(level));
                link = format!("{page}#{}", anchor(&heading));
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(fence))) => {
                let code = text_until(&mut events, TagEnd::CodeBlock);
                let language = match fence.split(',').next() {
                    _ if fence.contains("ignore") => continue,
                    Some("rust") => Language::Rust,
                    Some("python") => Language::Python,
                    _ => continue,
                };
                let (page, link, fence) = (page.into(), link.clone(), fence.to_string());
                programs.push(Program { page, link, language, fence, code });
            }
            _ => {}
        }
    }
    programs
}

fn text_until(events: &mut Parser<'_>, end: TagEnd) -> String {
    let inside = events.take_while(|event| *event != Event::End(end));
    inside
        .filter_map(|event| match event {
            Event::Text(text) | Event::Code(text) => Some(text.to_string()),
            _ => None,
        })
        .collect()
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |character: char| character.is_alphanumeric() || "-_ ".contains(character);
    heading.to_lowercase().replace(|character| !is_kept(character), "").replace(' ', "-")
}
