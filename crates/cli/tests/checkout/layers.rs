//! Within a crate, each top-level module imports only the modules below it, so there is no cycle.
//! Cargo sees to that between crates.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use mcpool_testkit::manual::{Page, checkout};

/// Each published crate with its top-level modules, lowest first. The crate's root is above them
/// all, so no module may import what the root defines or re-exports.
const LAYERS: [(&str, &str); 6] = [
    ("wire", "code frame key error method scan version json headers message build edit framing"),
    (
        "mcpool",
        "base config process net shared_io credentials screening transport caller llm upstream \
         catalog pool toolset blocking fuzzing internal",
    ),
    ("store", "system home error keyring backend cache database tables store"),
    (
        "policy",
        "budget caller digest level log_target rule_state pattern input expression redaction \
         rules audit approvals checks settings evaluation explain interceptor policy",
    ),
    ("gateway", "auth sign_in error tls telemetry cluster mcp admin background http stdio"),
    (
        "cli",
        "browser error logging output system context demo terminal config_edit registry reload \
         live_config gateway_client serving daemon commands",
    ),
];

/// The source files under `path`, without unit tests, which may use the whole crate.
fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.file_stem().is_some_and(|name| name == "tests") => Vec::new(),
        Ok(folder) => folder.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.into())),
    }
}

/// The first segment of each path in `tree`, which is what follows `crate::` in the source.
fn first_segments(tree: &str) -> Vec<&str> {
    fn segment(text: &str) -> &str {
        let is_boundary = |letter: char| !letter.is_alphanumeric() && !"_*".contains(letter);
        text.trim_start().split(is_boundary).next().unwrap()
    }
    if !tree.starts_with('{') {
        return vec![segment(tree)];
    }
    let (mut segments, mut depth) = (Vec::new(), 0);
    for (at, letter) in tree.char_indices() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        match (depth, letter) {
            (0, _) => break,
            (1, '{' | ',') => segments.push(segment(&tree[at + 1..])),
            _ => {}
        }
    }
    segments.retain(|segment| !segment.is_empty());
    segments
}

/// The names at the crate's root that a file reaches, by `crate::` or by enough `super::`.
fn root_names(file: &Path, text: &str) -> BTreeSet<String> {
    let depth = file.components().count() - usize::from(file.ends_with("mod.rs"));
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let code = code.replace(&"super::".repeat(depth), "crate::");
    code.split("crate::").skip(1).flat_map(first_segments).map(str::to_owned).collect()
}

/// Every way in which the crate at `root` departs from `layers`.
fn violations(root: &Path, layers: &str) -> Vec<String> {
    let layers: Vec<_> = layers.split_whitespace().collect();
    let layer_of = |module: &str| layers.iter().position(|layer| *layer == module);
    let (mut found, mut missing) = (Vec::new(), BTreeSet::from_iter(layers.iter().copied()));
    for path in sources(root) {
        let file = path.strip_prefix(root).unwrap();
        let module = Path::new(file.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        missing.remove(module);
        let Some(own) = layer_of(module) else {
            let is_root = ["lib", "main"].contains(&module);
            found.extend((!is_root).then(|| format!("{module} has no layer")));
            continue;
        };
        let names = root_names(file, &fs::read_to_string(&path).unwrap());
        let upward = names.iter().filter(|name| layer_of(name).is_none_or(|layer| layer > own));
        found.extend(upward.map(|name| format!("{} imports {name}", file.display())));
    }
    found.extend(missing.iter().map(|module| format!("{module} does not exist")));
    found.sort();
    found
}

#[test]
fn every_import_runs_downwards() {
    let in_crate = |(name, layers): (&'static str, &str)| {
        let found = violations(&checkout().join("crates").join(name).join("src"), layers);
        found.into_iter().map(move |violation| format!("{name}: {violation}"))
    };
    assert_eq!(LAYERS.into_iter().flat_map(in_crate).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("low")).unwrap();
    for (file, text) in [
        ("high.rs", "use crate::low::A;"),
        ("low/mod.rs", "use super::high::B;"),
        ("low/nested.rs", "use crate::{\n    low::{A, C},\n    high::B,\n};"),
        ("low/inline.rs", "fn f() { super::super::high::f() }"),
        ("low/root.rs", "use crate::Reexported;"),
        ("low/sibling.rs", "use super::A; // fine\n/// See [`crate::high`]."),
        ("stray.rs", ""),
    ] {
        fs::write(root.path().join(file), text).unwrap();
    }
    let expected = [
        "gone does not exist",
        "low/inline.rs imports high",
        "low/mod.rs imports high",
        "low/nested.rs imports high",
        "low/root.rs imports Reexported",
        "stray has no layer",
    ];
    assert_eq!(violations(root.path(), "low high gone"), expected);
}

#[test]
fn the_architecture_page_maps_every_module_in_order() {
    let page = Page::named("docs/internals/architecture.md").text;
    for (name, layers) in LAYERS {
        let heading = format!("### `crates/{name}`");
        let section = page.split(&heading).nth(1).unwrap_or_else(|| panic!("no {heading}"));
        let rows = section.split("\n#").next().unwrap().lines();
        let cells = rows.filter_map(|row| row.strip_prefix("| `")?.split(" | ").next());
        let names = cells.flat_map(|cell| cell.split([',', '`', ' ', '/']));
        let modules = names.map(|name| name.trim_end_matches(".rs")).filter(|it| !it.is_empty());
        assert_eq!(modules.collect::<Vec<_>>(), layers.split_whitespace().collect::<Vec<_>>());
    }
}

#[test]
fn the_library_exposes_nothing_internal_that_no_other_crate_uses() {
    let read = |path: PathBuf| fs::read_to_string(path).unwrap();
    let users = ["store", "policy", "gateway", "cli"]
        .iter()
        .flat_map(|name| sources(&checkout().join("crates").join(name).join("src")));
    let code: String = users.map(read).collect();
    let paths = code.split("mcpool::internal::").skip(1).filter_map(|it| it.split_once("::"));
    let used: BTreeSet<_> = paths.flat_map(|(_, tree)| first_segments(tree)).collect();

    let internal = read(checkout().join("crates/mcpool/src/internal.rs"));
    let exports = internal.split("pub use ").skip(1).filter_map(|rest| rest.split(';').next());
    let trees = exports.filter_map(|path| path.rsplit("::").next());
    let exported: BTreeSet<_> = trees.flat_map(first_segments).collect();
    assert_eq!(exported, used);
}
