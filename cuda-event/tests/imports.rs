//! In no crate of the repository do two files import each other, directly or round a loop.
//!
//! A file imports another if it names a path that leads into it. A `mod.rs` imports what it
//! re-exports, so two folders that use each other's exports are a loop too. Tests may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syn::visit::{self, Visit};

/// A module's path from the crate's root.
type Module = Vec<String>;
type Imports = BTreeMap<Module, BTreeSet<Module>>;

/// Collects every path that a file names, outside its tests.
#[derive(Default)]
struct Paths {
    found: Vec<Module>,
    use_prefix: Module,
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        syn::Meta::List(list) => {
            let condition = list.tokens.to_string().replace(' ', "");
            list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all(test,"))
        }
        other => other.path().is_ident("test"),
    })
}

impl Visit<'_> for Paths {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Fn(function) if is_for_tests(&function.attrs) => {}
            syn::Item::Mod(module) if is_for_tests(&module.attrs) => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_use_tree(&mut self, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(path) => {
                self.use_prefix.push(path.ident.to_string());
                self.visit_use_tree(&path.tree);
                self.use_prefix.pop();
            }
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                self.found.push([self.use_prefix.clone(), vec![ident.to_string()]].concat());
            }
            syn::UseTree::Glob(_) => self.found.push(self.use_prefix.clone()),
            syn::UseTree::Group(_) => visit::visit_use_tree(self, tree),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.found.push(path.segments.iter().map(|part| part.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

fn read_sources(folder: &Path, parent: &Module, sources: &mut BTreeMap<Module, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let is_parent = ["mod", "lib", "main"].contains(&name);
        let module = if is_parent { parent.clone() } else { [parent, &[name.into()][..]].concat() };
        if name == "main" && folder.join("lib.rs").exists() {
            // That is a crate of its own, with one file.
        } else if path.is_dir() {
            read_sources(&path, &module, sources);
        } else if path.extension().is_some_and(|it| it == "rs") && !name.ends_with("tests") {
            sources.insert(module, std::fs::read_to_string(path).unwrap());
        }
    }
}

/// Returns the file that a path in `from` leads into, or `None` if that is in another crate.
fn resolve(path: &[String], from: &Module, files: &BTreeMap<Module, String>) -> Option<Module> {
    let parents = path.iter().take_while(|part| *part == "super").count();
    let mut module = match path[0].as_str() {
        // This is the bindings' crate, under another name.
        "crate" if path.get(1).is_some_and(|part| part == "sys") => return None,
        "crate" => path[1..].to_vec(),
        _ => [&from[..from.len() - parents], &path[parents..]].concat(),
    };
    while !files.contains_key(&module) {
        module.pop();
    }
    (module != *from).then_some(module)
}

fn imports(files: &BTreeMap<Module, String>) -> Imports {
    let imports_of = |(module, source): (&Module, &String)| {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(source).unwrap());
        let imported = paths.found.iter().filter_map(|path| resolve(path, module, files));
        (module.clone(), imported.collect())
    };
    files.iter().map(imports_of).collect()
}

/// Takes away the files that import none of the rest, or that none imports, until loops are left.
fn files_in_loops(files: &BTreeMap<Module, String>) -> Vec<String> {
    let mut imports = imports(files);
    loop {
        let rest: BTreeSet<Module> = imports.keys().cloned().collect();
        let imported: BTreeSet<Module> = imports.values().flatten().cloned().collect();
        imports.retain(|file, others| imported.contains(file) && !others.is_disjoint(&rest));
        if imports.len() == rest.len() {
            return rest.iter().map(|module| module.join("::")).collect();
        }
    }
}

fn sources_in(folder: &Path) -> BTreeMap<Module, String> {
    let mut sources = BTreeMap::new();
    read_sources(folder, &Module::new(), &mut sources);
    // A module with `#[path]` is a file from elsewhere, and no part of the root.
    for item in syn::parse_file(&sources[&Module::new()]).unwrap().items {
        if let syn::Item::Mod(syn::ItemMod { ident, content: None, .. }) = item {
            sources.entry(vec![ident.to_string()]).or_default();
        }
    }
    sources
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Returns the folders that hold the first file of a library, a program or a build script.
fn crate_roots(folder: &Path) -> Vec<PathBuf> {
    if ["lib.rs", "main.rs"].iter().any(|file| folder.join(file).exists()) {
        return vec![folder.into()];
    }
    let entries = folder.read_dir().unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.file_type().unwrap().is_dir()).map(|it| it.path());
    let is_source =
        |it: &PathBuf| !["target", "tests", ".git"].iter().any(|name| it.ends_with(name));
    folders.filter(is_source).flat_map(|folder| crate_roots(&folder)).collect()
}

#[test]
fn no_files_import_each_other() {
    let roots = crate_roots(repository());
    assert!(roots.contains(&repository().join("ci/sim/src")));
    let loops = roots.iter().map(|root| (root, files_in_loops(&sources_in(root))));
    assert_eq!(Vec::from_iter(loops.filter(|(_, files)| !files.is_empty())), []);
}

#[test]
fn a_loop_is_found_at_any_depth_however_it_is_written() {
    let loops = [
        ("profiler::model::track", "use super::{label::Label as Other};"),
        ("profiler::inbox::activity", "use crate::profiler::collect::*;"),
        ("opencl::drivers::oclgrind::turns", "fn late() { crate::opencl::queue::Queue::new(); }"),
        ("cuda::context::pool", "use super::Context;"),
        ("os::lock", "use crate::Error;"),
    ];
    let sources = sources_in(&repository().join("cuda-event/src"));
    for (file, line) in loops {
        let mut sources = sources.clone();
        let module: Module = file.split("::").map(String::from).collect();
        sources.get_mut(&module).unwrap().push_str(line);
        assert!(files_in_loops(&sources).contains(&file.to_owned()), "{line}");
    }
}
