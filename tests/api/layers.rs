//! Enforces the rules for imports that `docs/architecture.md` states.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// From the top down. Modules on one line may not use each other.
const LAYERS: [&[&str]; 16] = [
    &["cli"],
    &["frontends", "eval"],
    &["server"],
    &["service"],
    &["config"],
    &["routing"],
    &["conversation", "learning", "examples"],
    &["registry"],
    &["chain"],
    &["local_model", "protocols"],
    &["decision", "dispatch", "store"],
    &["agent"],
    &["outbound"],
    &["limits", "budget"],
    &["json"],
    &["truncate", "mutex", "math"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

struct Source {
    /// Such as `["decision", "remote"]` for `src/decision/remote/mod.rs`.
    module: Vec<String>,
    text: String,
}

impl Source {
    /// The text without comments and unit tests, which may start a mock server.
    fn code(&self) -> String {
        if self.module.iter().any(|part| part == "tests") {
            return String::new();
        }
        let code = self.text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = code
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        lines.collect::<Vec<_>>().join("\n")
    }

    fn name(&self) -> String {
        self.module.join("::")
    }
}

fn rust_files(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|entry| rust_files(entry.unwrap().path()))
            .collect(),
        Err(_) => Vec::from_iter(
            Some(path).filter(|path| path.extension().is_some_and(|end| end == "rs")),
        ),
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let sources = rust_files(root.clone()).into_iter().map(|file| {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = path.iter().map(|part| part.to_str().unwrap().to_owned());
        Source {
            module: parts.filter(|part| part != "mod").collect(),
            text: std::fs::read_to_string(&file).unwrap(),
        }
    });
    sources
        .filter(|source| !matches!(&*source.module[0], "lib" | "main"))
        .collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// The first name of each path that follows `prefix`, in a group too.
fn names_after<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(prefix).skip(1).flat_map(|after| {
        let paths = match after.strip_prefix('{') {
            Some(group) => group.split(';').next().unwrap().split(',').collect(),
            None => vec![after],
        };
        paths.into_iter().filter_map(|path| words(path).next())
    })
}

#[test]
fn imports_point_down() {
    let mut violations = Vec::new();
    for source in sources() {
        let module = &source.module[0];
        let own = layer(module).unwrap_or_else(|| panic!("{module} is missing from LAYERS"));
        for used in names_after(&source.text, "crate::") {
            if used != module && layer(used).is_some_and(|used| used <= own) {
                violations.push(format!("{} uses crate::{used}", source.name()));
            }
        }
    }
    assert_eq!(violations, [""; 0]);
}

#[test]
fn the_service_has_no_http_types_and_is_the_only_way_to_the_router() {
    let mut violations = Vec::new();
    for source in sources() {
        let forbidden: &[&str] = match &*source.module[0] {
            "cli" => &[],
            "frontends" | "server" => &["crate::store", "Registry", "Chain", "Conversations"],
            "service" => &["axum::", "hyper::", "reqwest::", "http::"],
            _ => &["axum::"],
        };
        let code = source.code();
        let used = forbidden.iter().filter(|name| code.contains(**name));
        violations.extend(used.map(|name| format!("{} uses {name}", source.name())));
    }
    assert_eq!(violations, [""; 0]);
}

#[test]
fn no_lower_layer_names_a_front_ends_paths_or_ids() {
    let lines = include_str!("../../openapi.yaml").lines();
    let paths = lines.filter(|line| line.starts_with("  /"));
    let paths = paths.filter_map(|line| line.trim().split([':', '{']).next());
    let paths = Vec::from_iter(paths.chain(["/openapi", "/console/"]));
    assert!(paths.contains(&"/conversations/"), "{paths:?}");
    // An agent's or a provider's URL may end in the same way, so only the start of a path counts.
    let names = paths
        .iter()
        .flat_map(|path| ['"', ' '].map(|it| format!("{it}{path}")));
    let names = Vec::from_iter(names.chain(["chatcmpl-".into(), "resp_".into()]));
    let mut violations = Vec::new();
    for source in sources() {
        if !matches!(&*source.module[0], "cli" | "frontends") {
            let code = source.code();
            let used = names.iter().filter(|name| code.contains(*name));
            violations.extend(used.map(|name| format!("{} has {name}", source.name())));
        }
    }
    assert_eq!(violations, [""; 0]);
}

/// Which of a folder's files and subfolders uses which other, also through the folder's re-exports.
fn sibling_imports(folder: &Source, sources: &[Source]) -> BTreeMap<String, BTreeSet<String>> {
    let depth = folder.module.len();
    let inside = || {
        let below = sources
            .iter()
            .filter(move |source| source.module.len() > depth);
        below.filter(|source| source.module.starts_with(&folder.module))
    };
    let folder_code = folder.code();
    let mut owners = BTreeMap::new();
    for child in inside().map(|source| source.module[depth].as_str()) {
        owners.insert(child, child);
        for statement in folder_code.split("use ").skip(1) {
            let mut names =
                words(statement.split(';').next().unwrap()).filter(|word| *word != "self");
            if names.next() == Some(child) {
                owners.extend(names.map(|name| (name, child)));
            }
        }
    }
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for source in inside() {
        let code = source.code();
        let child = &source.module[depth];
        let absolute = format!("crate::{}::", folder.name());
        let relative = "super::".repeat(source.module.len() - depth);
        let names = names_after(&code, &absolute).chain(names_after(&code, &relative));
        let used = names
            .filter_map(|name| owners.get(name))
            .filter(|used| *used != child);
        imports
            .entry(child.clone())
            .or_default()
            .extend(used.map(ToString::to_string));
    }
    imports
}

#[test]
fn the_files_of_a_folder_have_no_import_cycle() {
    let sources = sources();
    let mut cycles = Vec::new();
    for folder in &sources {
        // Removing the files that use none of the remaining ones leaves only cycles and their users.
        let mut imports = sibling_imports(folder, &sources);
        while let Some(leaf) = imports
            .iter()
            .find(|(_, used)| !used.iter().any(|used| imports.contains_key(used)))
            .map(|(file, _)| file.clone())
        {
            imports.remove(&leaf);
        }
        if !imports.is_empty() {
            cycles.push(format!("{}: {imports:?}", folder.name()));
        }
    }
    assert_eq!(cycles, [""; 0]);
}
