//! Other programs' tool filters.

use std::collections::HashSet;

use super::Program;
use super::entry::Entry;
use crate::config::Diagnostic;
use crate::config::document::ConfigNode;
use crate::config::globs::glob_matches;
use crate::config::table::{Table, Warnings};

const ALLOW: &[&str] = &["enabled_tools", "includeTools", "available_tools"];
const DENY: &[&str] = &["disabled_tools", "excludeTools", "disabledTools"];

/// Turns allow and deny lists into `tools`. These programs subtract the one from the other, while
/// mcpool's `include` overrides `exclude`, so the subtraction is done here.
pub(super) fn translate(
    entry: &mut Entry,
    name: &str,
    program: Program,
    root: Option<&ConfigNode>,
    warnings: &Warnings,
) -> Result<(), Diagnostic> {
    if program == Program::Codex {
        // Codex keeps approval modes there, by tool.
        let is_approvals =
            |tools: &ConfigNode| tools.is_map() && tools.entries().all(|it| it.2.is_map());
        entry.take_if("tools", is_approvals);
    }
    // Goose writes an empty list to mean every tool.
    entry.take_if("available_tools", |list| list.items().is_some_and(<[ConfigNode]>::is_empty));

    let map = entry.to_node();
    let table = Table::new(Some(&map), warnings);
    let (mut allow, mut deny) = (None::<Vec<String>>, Vec::new());
    let mut place = None;
    for key in ALLOW.iter().chain(DENY) {
        place = entry.take(key).or(place);
        match table.texts(key)? {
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
        place = place.or(Some(switches.clone()));
    }
    let Some(place) = place.filter(|_| allow.is_some() || !deny.is_empty()) else { return Ok(()) };
    if entry.get("tools").is_some() {
        return Err(place
            .error("the entry has both `tools` and another program's tool filter")
            .help("keep only `tools`"));
    }
    let (key, names) = allow.map_or(("exclude", deny), |allow| ("include", allow));
    let names = place.with_items(names.iter().map(|name| place.with_text(name)));
    entry.set("tools", place.with_entries([(place.with_text(key), names)]));
    Ok(())
}

/// OpenCode's top-level `tools` maps globs over `<server>_<tool>` to on or off; later ones win.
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
            // An allowed glob that overlaps goes whole: a filter may only err towards hiding.
            (Some(false), Some(allow)) => {
                allow.retain(|it| !glob_matches(tools, it) && !glob_matches(it, tools));
            }
            (Some(false), None) => deny.push(tools.to_owned()),
            (None, _) => {}
        }
    }
}
