//! The modules of the waiting layer, and of the CUDA back end, import each other one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// The names that follow `prefix`, alone or in braces.
fn names_after<'a>(source: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let paths = source.split(prefix).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.map(|path| path.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap())
}

/// A module's folder counts as part of it. Tests may import anything.
fn imports(layer: &str) -> Imports {
    let (mut imports, absolute) = (Imports::new(), format!("use crate::{layer}::"));
    let entries = |folder: &Path| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)) {
        let module = path.file_stem().unwrap().to_str().unwrap();
        let (files, parent) = match path.is_dir() {
            true => (entries(&path).filter(|file| file.is_file()).collect(), "use super::super::"),
            false => (vec![path.clone()], "use super::"),
        };
        for file in files.iter().filter(|file| !file.to_str().unwrap().ends_with("tests.rs")) {
            let source = std::fs::read_to_string(file).unwrap();
            let names = names_after(&source, parent).chain(names_after(&source, &absolute));
            let others = names.filter(|name| *name != module).map(String::from);
            imports.entry(module.into()).or_default().extend(others);
        }
    }
    imports
}

/// Takes away modules that import none of the rest, until only cycles and their users are left.
fn tangled(mut imports: Imports) -> Vec<String> {
    loop {
        let rest: BTreeSet<String> = imports.keys().cloned().collect();
        imports.retain(|_, names| !names.is_disjoint(&rest));
        if imports.len() == rest.len() {
            return rest.into_iter().collect();
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    for (layer, low, high) in [("wait", "source", "completion"), ("cuda", "pool", "marker")] {
        let mut imports = imports(layer);
        assert_eq!(tangled(imports.clone()), [""; 0], "in {layer}");
        imports.get_mut(low).unwrap().insert(high.into());
        assert!(tangled(imports).contains(&low.to_owned()), "a cycle would go unnoticed");
    }
}
