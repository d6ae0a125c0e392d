//! Keeps imports pointing down the table in `docs/architecture.md`.

use std::path::{Path, PathBuf};

/// From the top down. Modules on one line may not use each other.
const LAYERS: [&[&str]; 11] = [
    &["cli"],
    &["frontends", "eval"],
    &["config"],
    &["routing"],
    &["registry"],
    &["decision", "dispatch", "store"],
    &["agent"],
    &["outbound"],
    &["limits"],
    &["json"],
    &["truncate"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(entry.unwrap().path()))
            .collect(),
        Err(_) => Vec::from_iter(
            Some(path).filter(|path| path.extension().is_some_and(|end| end == "rs")),
        ),
    }
}

#[test]
fn imports_point_down_and_only_the_doors_know_axum() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut wrong = Vec::new();
    for file in sources(root.clone()) {
        let path = file.strip_prefix(&root).unwrap();
        let module = path
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        if matches!(module, "lib" | "main") {
            continue;
        }
        let own = layer(module).unwrap_or_else(|| panic!("{module} has no place in LAYERS"));
        let text = std::fs::read_to_string(&file).unwrap();
        for after in text.split("crate::").skip(1) {
            let used = after.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            // A group would hide its modules from this test.
            if used.is_empty() || (used != module && layer(used).is_some_and(|used| used <= own)) {
                wrong.push(format!("{} uses crate::{used}", path.display()));
            }
        }
        // Unit tests may start a server to stand in for a peer.
        let is_test = path
            .iter()
            .any(|part| part.to_str().unwrap().starts_with("tests"));
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        if Some(own) > layer("frontends") && !is_test && code.contains("axum::") {
            wrong.push(format!("{} uses axum", path.display()));
        }
    }
    assert_eq!(wrong, [""; 0]);
}
