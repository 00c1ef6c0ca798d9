//! Checks today's manual: its links lead somewhere, and no code block escapes the tests.

use super::*;
use crate::folders::root;
use std::collections::BTreeSet;
use std::path::Path;

fn files(pattern: &str) -> Vec<String> {
    let sh = Shell::new().unwrap();
    sh.change_dir(root());
    let listing = cmd!(sh, "git ls-files --cached --others --exclude-standard {pattern}");
    let is_file = |file: &&str| root().join(file).is_file() && !root().join(file).is_symlink();
    listing.read().unwrap().lines().filter(is_file).map(String::from).collect()
}

fn read(file: impl AsRef<Path>) -> String {
    std::fs::read_to_string(root().join(file)).unwrap()
}

fn links(page: &str) -> Vec<String> {
    let target = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some(dest_url.to_string())
        }
        _ => None,
    };
    let text = read(page);
    Parser::new(&text).filter_map(target).filter(|link| !link.starts_with("https://")).collect()
}

fn anchors(markdown: &str) -> BTreeSet<String> {
    let (mut anchors, mut events) = (BTreeSet::new(), Parser::new(markdown));
    while let Some(event) = events.next() {
        if let Event::Start(Tag::Heading { level, .. }) = event {
            anchors.insert(anchor(&text_until(&mut events, TagEnd::Heading(level))));
        }
    }
    anchors
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in files("*.md") {
        for link in links(&page) {
            let (file, section) = link.split_once('#').unwrap_or((&link, ""));
            let here = root().join(&page);
            let target = if file.is_empty() { here } else { here.with_file_name(file) };
            if !target.exists() || !section.is_empty() && !anchors(&read(target)).contains(section)
            {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// The package index shows this page alone, so a relative link would break there.
#[test]
fn the_python_packages_page_only_names_other_pages() {
    let page = "cuda-event-py/README.md";
    assert_eq!(links(page), [""; 0]);
    for name in read(page).split('`').filter(|word| word.ends_with(".md")) {
        assert!(root().join("docs").join(name).exists(), "there is no page {name}");
    }
}

#[test]
fn a_test_names_each_page_that_has_code() {
    let all = |patterns: &[&str]| -> String {
        patterns.iter().flat_map(|pattern| files(pattern)).map(read).collect()
    };
    let of_rust = all(&["ci/consumer/src/lib.rs", "ci/peers/src/lib.rs"]);
    let of_python = all(&["cuda-event-py/tests/*.py"]);
    for page in ["README.md".into()].into_iter().chain(files("docs/*.md")) {
        for event in Parser::new(&read(&page)) {
            let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(fence))) = event else {
                continue;
            };
            let is_checked = match &*fence {
                "rust" => of_rust.contains(&format!("{page}\"")),
                "python" => of_python.contains(&format!("run_python(\"{page}\"")),
                other => ["sh", "console", "text", "markdown"].contains(&other),
            };
            assert!(is_checked, "no test runs the blocks marked `{fence}` in {page}");
        }
    }
}
