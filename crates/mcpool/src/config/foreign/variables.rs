//! Translates other programs' variable syntax, and their keys that name variables.

use std::convert::Infallible;

use super::editable_map::EditableMap;
use super::program::Program;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::map_reader::{MapReader, Warnings};
use crate::config::syntax::variables::VariableStyle;

/// Rewrites the entry's variables in the standard style. The command line and the URL stay as
/// written, because listings show them; the result is their style.
pub(super) fn translate(
    entry: &mut EditableMap,
    program: Program,
    style: VariableStyle,
    warnings: &Warnings,
) -> Result<VariableStyle, Diagnostic> {
    let is_remote = entry.get("url").is_some();
    for key in ["env", "headers", "oauth", "enabled", "tools"] {
        let style =
            if (program, key) == (Program::Goose, "env") { VariableStyle::Literal } else { style };
        if let Some(node) = entry.get(key).filter(|_| style != VariableStyle::Standard) {
            let Ok(node) = node.map_strings(&mut |it| Ok::<_, Infallible>(style.to_standard(it)));
            entry.set(key, node);
        }
    }
    if let Some(file) = entry.take("envFile") {
        entry.set_default("inherit_env_file", file.with_flag(true));
        entry.set_default("env_file", file);
    }
    // Codex passes a variable on only if it is set; Goose requires it to be set.
    for (key, default) in [("env_vars", ":-"), ("env_keys", "")] {
        let Some(list) = entry.take(key).filter(|_| !is_remote) else { continue };
        let items = list.items().unwrap_or(std::slice::from_ref(&list));
        let names = items.iter().filter_map(|item| item.get("name").unwrap_or(item).text());
        let passed = names.map(|name| (name, format!("${{{name}{default}}}")));
        entry.add_missing("env", passed.collect(), &list);
    }
    let map = entry.to_node();
    let reader = MapReader::new(Some(&map), warnings);
    if let Some((node, name)) =
        entry.take("bearer_token_env_var").zip(reader.text("bearer_token_env_var")?)
    {
        entry.add_missing("headers", vec![("Authorization", format!("Bearer ${{{name}}}"))], &node);
    }
    if let Some(node) = entry.take("env_http_headers") {
        let names = reader.text_map("env_http_headers")?;
        let headers = names.iter().map(|(header, name)| (&**header, format!("${{{name}:-}}")));
        entry.add_missing("headers", headers.collect(), &node);
    }
    Ok(match program {
        Program::Goose | Program::Omnigent if !is_remote => VariableStyle::Literal,
        _ => style,
    })
}
