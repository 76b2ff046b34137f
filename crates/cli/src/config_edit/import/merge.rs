//! Compares and merges the entries that several programs have for the same server.

use std::path::Path;

use mcpool::internal::config::Globs;
use serde_json::{Map, Value, json};

pub type ServerEntry = Map<String, Value>;

/// The keys that identify a server, and the account that is used with it.
const IDENTITY: &[&str] = &[
    "command",
    "args",
    "env",
    "env_file",
    "cwd",
    "url",
    "headers",
    "oauth",
    "client_cert",
    "sandbox",
    "project",
    "identity_header",
];

pub fn is_same_server(one: &ServerEntry, other: &ServerEntry) -> bool {
    IDENTITY.iter().all(|key| spelling(one.get(*key)) == spelling(other.get(*key)))
}

/// A setting as text, in which a variable that an import made optional is as it was before, and
/// the user's folder has one name.
fn spelling(setting: Option<&Value>) -> Option<String> {
    let text = setting?.to_string().replace(":-}", "}");
    // Windows sets no `HOME`.
    Some(if cfg!(unix) { text.replace("${userHome}", "${HOME}") } else { text })
}

/// Whether a program's `copy` has all that an imported `entry` took from it. The import may have added
/// a directory, and an earlier release wrote Codex's `env_vars` into `env`.
pub fn has_all_of(copy: &ServerEntry, entry: &ServerEntry) -> bool {
    let env = |entry: &ServerEntry| {
        let mut env = entry.get("env").and_then(Value::as_object).cloned().unwrap_or_default();
        env.retain(|name, value| spelling(Some(value)) != Some(format!("\"${{{name}}}\"")));
        spelling(Some(&env.into()))
    };
    let is_same = |key: &&str| spelling(copy.get(*key)) == spelling(entry.get(*key));
    ["command", "args", "url", "headers", "oauth"].iter().all(is_same) && env(copy) == env(entry)
}

/// Merges `other` into `entry`. The result is enabled if either is, and has the longer timeouts and
/// the stricter limits.
pub fn merge(entry: &mut ServerEntry, other: &ServerEntry) {
    let is_off = entry.contains_key("enabled") && other.contains_key("enabled");
    for (key, value) in other {
        let own = entry.entry(key).or_insert_with(|| value.clone());
        match key.as_str() {
            "tools" => *own = stricter_filter(own, value),
            "inherit_env" => *own = wider_inheritance(own, value),
            "trust" if value == "untrusted" => *own = value.clone(),
            key if key.ends_with("timeout") && value.as_f64() > own.as_f64() => {
                *own = value.clone()
            }
            _ => {}
        }
    }
    if !is_off {
        entry.remove("enabled");
    }
}

/// An `inherit_env` that passes on what either does. Each program still withholds from mcpool what it
/// withheld from the server.
fn wider_inheritance(one: &Value, other: &Value) -> Value {
    if *one == true || *other == true {
        return true.into();
    }
    let mut globs = one.as_array().cloned().unwrap_or_default();
    let more: Vec<_> =
        other.as_array().into_iter().flatten().filter(|it| !globs.contains(it)).cloned().collect();
    globs.extend(more);
    globs.into()
}

/// A tool filter that admits only what both filters admit.
fn stricter_filter(one: &Value, other: &Value) -> Value {
    let list = |filter: &Value, key: &str| -> Option<Vec<String>> {
        serde_json::from_value(filter.get(key)?.clone()).ok()
    };
    let mut merged = json!({});
    match [one, other].map(|filter| list(filter, "include")) {
        [Some(mut include), Some(also)] => {
            let also = Globs::new(also);
            include.retain(|pattern| also.matches(pattern));
            merged["include"] = json!(include);
        }
        [Some(mut include), None] | [None, Some(mut include)] => {
            let excluding = if one.get("include").is_some() { other } else { one };
            let exclude = Globs::new(list(excluding, "exclude").unwrap_or_default());
            // A glob that covers an excluded name is dropped entirely, since `include` overrides
            // `exclude`.
            include.retain(|pattern| {
                let glob = Globs::new(vec![pattern.clone()]);
                !exclude.matches(pattern) && !exclude.patterns().iter().any(|it| glob.matches(it))
            });
            merged["include"] = json!(include);
        }
        [None, None] => {
            let both = [one, other].into_iter().filter_map(|filter| list(filter, "exclude"));
            let exclude: std::collections::BTreeSet<_> = both.flatten().collect();
            if !exclude.is_empty() {
                merged["exclude"] = json!(exclude);
            }
        }
    }
    for key in ["resources", "prompts"] {
        if one[key] == false || other[key] == false {
            merged[key] = false.into();
        }
    }
    merged
}

/// The entry's command and arguments.
pub fn words(entry: &ServerEntry) -> impl Iterator<Item = &str> {
    let parts = ["command", "cmd", "args"].into_iter().filter_map(|key| entry.get(key));
    let words = parts.flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), |it| it));
    words.filter_map(Value::as_str)
}

/// Whether the entry leads back to mcpool, directly or through a wrapper such as `cmd /c`.
pub fn is_mcpool(name: &str, entry: &ServerEntry) -> bool {
    let own = std::env::current_exe().unwrap_or_default();
    let names_it = |word: &str| {
        let file = word.rsplit(['/', '\\']).next().unwrap_or(word).to_lowercase();
        file.trim_end_matches(".exe") == "mcpool" || Path::new(word) == own
    };
    let line: Vec<_> = words(entry).flat_map(str::split_whitespace).collect();
    let wraps_it = line.iter().skip_while(|word| !names_it(word)).any(|word| *word == "stdio");
    // A binary that is gone, or has another name, is known by its arguments.
    let serves_one = line.get(1) == Some(&"stdio")
        && line.iter().any(|it| it.starts_with("--server"))
        && line[0].contains("mcpool");
    let url = entry.get("url").and_then(Value::as_str);
    let is_gateway = |text: &str| {
        ["127.0.0.1", "localhost", "[::1]"].iter().any(|it| text.contains(&format!("//{it}:7411/")))
    };
    name == "mcpool"
        || words(entry).next().is_some_and(names_it)
        || wraps_it
        || serves_one
        || url.into_iter().chain(line).any(is_gateway)
}

/// Whether this is a local server that names no path, and so may not care where it runs.
pub fn is_shareable(entry: &ServerEntry) -> bool {
    let is_path = |word: &str| {
        let value = word.rsplit('=').next().unwrap_or(word);
        let is_package = value.starts_with('@') || value.contains("://");
        value.starts_with(['.', '~'])
            || value.contains("${workspace")
            || (!is_package && value.contains(['/', '\\']))
    };
    let env = entry.get("env").and_then(Value::as_object).into_iter().flat_map(Map::values);
    let is_installed = |command: &str| !is_path(command) || Path::new(command).is_absolute();
    words(entry).next().is_some_and(is_installed)
        && !["cwd", "share", "roots", "project"].iter().any(|key| entry.contains_key(*key))
        && !words(entry).skip(1).chain(env.filter_map(Value::as_str)).any(is_path)
}
