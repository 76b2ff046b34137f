//! The keys that only Continue, Crush, hermes or pi has.

use std::convert::Infallible;
use std::path::Path;

use super::editable_map::EditableMap;
use super::program::Program;
use crate::config::model::server::NO_TIMEOUT;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;

/// Translates such keys of one entry.
pub(super) fn translate(entry: &mut EditableMap, program: Program) -> Result<(), Diagnostic> {
    // pi's `lifecycle` is a word, where hermes has a map.
    if let Some(word) = entry.take_if("lifecycle", |it| it.text().is_some()) {
        entry.set_default("lazy", word.with_flag(word.text() == Some("lazy")));
    }
    match program {
        Program::Continue => from_continue(entry),
        Program::Crush => return from_crush(entry),
        Program::Hermes => from_hermes(entry),
        _ => {}
    }
    Ok(())
}

fn from_continue(entry: &mut EditableMap) {
    let Ok(respelled) = entry.to_node().map_strings(&mut |it| Ok::<_, Infallible>(respell(it)));
    *entry = EditableMap::new(&respelled);
    if let Some(options) = entry.take("requestOptions") {
        let renamed =
            [("headers", "headers"), ("caBundlePath", "ssl_verify"), ("verifySsl", "ssl_verify")];
        for (from, to) in renamed {
            options.get(from).into_iter().for_each(|node| entry.set_default(to, node.clone()));
        }
    }
    if let Some(key) = entry.take("apiKey") {
        let header = format!("Bearer {}", key.text().unwrap_or_default());
        entry.add_missing("headers", vec![("Authorization", header)], &key);
    }
    entry.rename("connectionTimeout", "startup_timeout_ms");
}

/// Writes Continue's `${{ secrets.NAME }}` and `${{ inputs.ID }}` in the standard style.
fn respell(text: &str) -> String {
    let mut parts = text.split("${{");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| {
        let reference = part.split_once("}}").and_then(|(name, rest)| {
            Some(match name.trim().split_once('.')? {
                ("secrets" | "env", name) => format!("${{{name}}}{rest}"),
                ("inputs", id) => format!("${{input:{id}}}{rest}"),
                _ => return None,
            })
        });
        done + &reference.unwrap_or_else(|| format!("${{{{{part}"))
    })
}

fn from_crush(entry: &mut EditableMap) -> Result<(), Diagnostic> {
    entry.rename("timeout", "connect_timeout");
    let values = ["env", "headers"].into_iter().filter_map(|key| entry.get(key));
    let mut values = values.flat_map(ConfigNode::entries).map(|(.., value)| value);
    match values.find(|value| value.text().is_some_and(|text| text.contains("$("))) {
        Some(value) => Err(value
            .error("Crush runs the command in `$(…)`, and mcpool does not")
            .help("use a variable, or `auth: {command: […]}`")),
        None => Ok(()),
    }
}

fn from_hermes(entry: &mut EditableMap) {
    for key in ["timeout", "connect_timeout"] {
        if let Some(node) = entry.take_if(key, |it| it.number().is_some_and(|it| it <= 0.0)) {
            entry.set(key, node.with_number(NO_TIMEOUT.as_secs()));
        }
    }
    // Each profile has a config file of its own, so the file's place gives the name.
    let names_profile =
        |it: &ConfigNode| it.get("value_from").and_then(ConfigNode::text) == Some("profile");
    if let Some(written) = entry.take_if("identity_header", names_profile) {
        let path = written.source().path().and_then(|path| std::path::absolute(path).ok());
        let folder = path.as_deref().and_then(Path::parent);
        let folder = folder.filter(|it| it.parent().is_some_and(|it| it.ends_with("profiles")));
        let profile = folder.and_then(|it| it.file_name()?.to_str()).unwrap_or("default");
        let mut header = EditableMap::new(&written);
        header.set("value_from", written.with_text("static"));
        header.set("value", written.with_text(profile));
        entry.set("identity_header", header.to_node());
    }
}
