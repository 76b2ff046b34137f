//! Translates other programs' tool filters.

use std::collections::HashSet;

use super::editable_map::EditableMap;
use super::program::Program;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::globs::glob_matches;
use crate::config::syntax::map_reader::{MapReader, Warnings};

const ALLOW: &[&str] = &["enabled_tools", "includeTools", "available_tools"];
const DENY: &[&str] = &["disabled_tools", "excludeTools", "disabledTools"];

/// Turns allow and deny lists into `tools`. Those programs subtract the deny list from the allow
/// list, while mcpool's `include` overrides `exclude`, so the subtraction is done here.
pub(super) fn translate(
    entry: &mut EditableMap,
    name: &str,
    program: Program,
    root: Option<&ConfigNode>,
    warnings: &Warnings,
) -> Result<(), Diagnostic> {
    if program == Program::Codex {
        // Codex's `tools` holds each tool's approval mode, and is not a filter.
        let is_approvals =
            |tools: &ConfigNode| tools.is_map() && tools.entries().all(|it| it.2.is_map());
        entry.take_if("tools", is_approvals);
    }
    // Goose writes an empty list to mean every tool.
    entry.take_if("available_tools", |list| list.items().is_some_and(<[ConfigNode]>::is_empty));

    let map = entry.to_node();
    let reader = MapReader::new(Some(&map), warnings);
    let (mut allow, mut deny) = (None::<Vec<String>>, Vec::new());
    let mut location = None;
    for key in ALLOW.iter().chain(DENY) {
        location = entry.take(key).or(location);
        match reader.texts(key)? {
            Some(names) if ALLOW.contains(key) => allow.get_or_insert_default().extend(names),
            names => deny.extend(names.unwrap_or_default()),
        }
    }
    let denied: HashSet<_> = deny.iter().collect();
    allow.iter_mut().for_each(|allow| allow.retain(|name| !denied.contains(name)));
    if program == Program::OpenCode
        && let Some(switches) = root.and_then(|root| root.get("tools"))
    {
        apply_switches(switches, name, &mut allow, &mut deny);
        location = location.or(Some(switches.clone()));
    }
    let Some(location) = location.filter(|_| allow.is_some() || !deny.is_empty()) else {
        return Ok(());
    };
    if entry.get("tools").is_some() {
        return Err(location
            .error("the entry has both `tools` and another program's tool filter")
            .help("keep only `tools`"));
    }
    let (key, names) = allow.map_or(("exclude", deny), |allow| ("include", allow));
    let names = location.with_items(names.iter().map(|name| location.with_text(name)));
    entry.set("tools", location.with_entries([(location.with_text(key), names)]));
    Ok(())
}

/// Applies OpenCode's top-level `tools`, which maps globs over `<server>_<tool>` to on or off.
/// Later globs override earlier globs.
fn apply_switches(
    switches: &ConfigNode,
    server: &str,
    allow: &mut Option<Vec<String>>,
    deny: &mut Vec<String>,
) {
    let prefix = format!("{server}_");
    for (pattern, _, switch) in switches.entries() {
        let tools = match pattern.strip_prefix(&prefix) {
            Some(tools) => tools,
            None if pattern.ends_with('*') && glob_matches(pattern, &prefix) => "*",
            None if pattern.starts_with('*') => pattern.strip_prefix("*_").unwrap_or(pattern),
            None => continue,
        };
        match (switch.flag(), &mut *allow) {
            (Some(false), _) if tools == "*" => *allow = Some(Vec::new()),
            (Some(true), _) if tools == "*" => (*allow, *deny) = (None, Vec::new()),
            (Some(true), Some(allow)) => allow.push(tools.to_owned()),
            (Some(true), None) => deny.retain(|denied| !glob_matches(tools, denied)),
            // An allowed glob that overlaps is removed entirely: in doubt, a filter hides the tool.
            (Some(false), Some(allow)) => {
                allow.retain(|it| !glob_matches(tools, it) && !glob_matches(it, tools));
            }
            (Some(false), None) => deny.push(tools.to_owned()),
            (None, _) => {}
        }
    }
}
