//! Other programs' ways of naming variables.

use std::convert::Infallible;

use super::Program;
use super::entry::Entry;
use crate::config::Diagnostic;
use crate::config::table::{Table, Warnings};
use crate::config::variables::Style;

/// Respells variables in the standard style, but for the command line and the URL, which listings
/// show as written. Returns the style of those.
pub(super) fn translate(
    entry: &mut Entry,
    program: Program,
    style: Style,
    warnings: &Warnings,
) -> Result<Style, Diagnostic> {
    let is_remote = entry.get("url").is_some();
    for key in ["env", "headers", "oauth"] {
        let style = if (program, key) == (Program::Goose, "env") { Style::Literal } else { style };
        if let Some(node) = entry.get(key).filter(|_| style != Style::Standard) {
            let Ok(node) = node.map_strings(&mut |it| Ok::<_, Infallible>(style.to_standard(it)));
            entry.set(key, node);
        }
    }
    if let Some(file) = entry.take("envFile") {
        entry.set_default("inherit_env_file", file.with_flag(true));
        entry.set_default("env_file", file);
    }
    // Codex passes a variable on if it is set; Goose needs it.
    for (key, default) in [("env_vars", ":-"), ("env_keys", "")] {
        let Some(list) = entry.take(key).filter(|_| !is_remote) else { continue };
        let items = list.items().unwrap_or(std::slice::from_ref(&list));
        let names = items.iter().filter_map(|item| item.get("name").unwrap_or(item).text());
        let passed = names.map(|name| (name, format!("${{{name}{default}}}")));
        entry.add_missing("env", passed.collect(), &list);
    }
    let map = entry.to_node();
    let table = Table::new(Some(&map), warnings);
    if let Some((node, name)) =
        entry.take("bearer_token_env_var").zip(table.text("bearer_token_env_var")?)
    {
        entry.add_missing("headers", vec![("Authorization", format!("Bearer ${{{name}}}"))], &node);
    }
    if let Some(node) = entry.take("env_http_headers") {
        let names = table.text_map("env_http_headers")?;
        let headers = names.iter().map(|(header, name)| (&**header, format!("${{{name}:-}}")));
        entry.add_missing("headers", headers.collect(), &node);
    }
    Ok(match program {
        Program::Goose | Program::Omnigent if !is_remote => Style::Literal,
        _ => style,
    })
}
