//! A module imports only from its own layer and those below. Cargo sees to that between crates.

use std::fs;
use std::path::{Path, PathBuf};

use mcpool_testkit::manual::checkout;

/// The source files at `path`, without their tests.
fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.file_stem().is_some_and(|name| name == "tests") => Vec::new(),
        Ok(folder) => folder.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.into())),
    }
}

/// `layers` go from the lowest up. `shared` are the items of the crate's root that any may name.
fn upward_imports(folder: &str, layers: &[&str], shared: &[&str]) -> Vec<String> {
    let root = checkout().join(folder);
    let layer =
        |module: &str| layers.iter().position(|layer| layer.split(' ').any(|it| it == module));
    let mut found = Vec::new();
    for path in sources(&root).into_iter().filter(|path| !path.ends_with("lib.rs")) {
        let file = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let module = file.split(['/', '.']).next().unwrap();
        let own = layer(module).unwrap_or_else(|| panic!("put {folder}/{module} in a layer"));
        let text = fs::read_to_string(&path).unwrap();
        let code: String = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
        for rest in code.split("crate::").skip(1) {
            let paths = rest
                .strip_prefix('{')
                .map_or(vec![rest], |list| list.split('}').next().unwrap().split(',').collect());
            for path in paths {
                let is_apart = |letter: char| !letter.is_alphanumeric() && letter != '_';
                let name = path.trim().split(is_apart).next().unwrap();
                // What the root exports may come from anywhere.
                if !shared.contains(&name) && layer(name).unwrap_or(layers.len() - 1) > own {
                    found.push(format!("{file} imports {name}"));
                }
            }
        }
    }
    found
}

#[test]
fn the_librarys_imports_run_downwards() {
    let layers = [
        "budget provider random redact text",
        "error",
        "cache config",
        "packages",
        "process",
        "credentials guard services transport",
        "caller consent webhook",
        "upstream",
        "catalog gate handlers pool tool toolset",
        "blocking fuzzing internal",
    ];
    assert_eq!(upward_imports("crates/mcpool/src", &layers, &[]), [""; 0]);
}

#[test]
fn the_gateways_imports_run_downwards() {
    let layers =
        ["binding telemetry tls", "policy", "auth", "cluster dashboard mcp", "api", "http stdio"];
    assert_eq!(upward_imports("crates/gateway/src", &layers, &["Error", "Shared"]), [""; 0]);
}
