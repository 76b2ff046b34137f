//! `mcpool set`, `mcpool enable` and `mcpool disable`.

use serde_json::{Map, Value};

use super::file::{self, ConfigFile};
use super::{EditError, EditTarget, print_line};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpool set git timeout=2m lazy=true
  mcpool set git 'tools.exclude=[\"git_reset\"]'
  mcpool set git timeout=")]
pub struct Set {
    /// The server's name
    server: String,
    /// A key of its entry, as in `retry.max_retries=9`. With no value, the key is removed
    #[arg(required = true, value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

#[derive(clap::Args)]
pub struct Switch {
    /// The servers' names
    #[arg(required = true)]
    server: Vec<String>,
}

impl Set {
    pub fn run(self, target: &EditTarget) -> Result<(), EditError> {
        change(target, std::slice::from_ref(&self.server), "Changed", |entry| {
            self.settings.iter().try_for_each(|pair| apply_setting(entry, pair))
        })
    }
}

impl Switch {
    pub fn run(self, target: &EditTarget, is_on: bool) -> Result<(), EditError> {
        change(target, &self.server, if is_on { "Enabled" } else { "Disabled" }, |entry| {
            entry.retain(|key, _| key != "enabled" && key != "disabled");
            entry.extend((!is_on).then(|| ("enabled".to_owned(), false.into())));
            Ok(())
        })
    }
}

/// Applies `edit` to the entries of the servers `names`, and saves all of them or none.
fn change(
    target: &EditTarget,
    names: &[String],
    verb: &str,
    edit: impl Fn(&mut Map<String, Value>) -> Result<(), EditError>,
) -> Result<(), EditError> {
    let _lock = file::lock(&target.home)?;
    let mut file = ConfigFile::open(&target.path)?;
    for name in names {
        change_entry(target, &mut file, name, &edit)?;
    }
    file.save()?;
    print_line(&format!("{verb} {} in {}", names.join(", "), target.path.display()));
    Ok(())
}

/// Applies `edit` to one server's entry, touching only the keys that it changes.
pub(super) fn change_entry(
    target: &EditTarget,
    file: &mut ConfigFile,
    name: &str,
    edit: impl FnOnce(&mut Map<String, Value>) -> Result<(), EditError>,
) -> Result<(), EditError> {
    let known = target.require_server(file, name)?.warnings.len();
    let path = target.servers_path(file);
    let written = file.root().find(&path).and_then(|servers| servers.get(name));
    let written = written.ok_or_else(|| EditError::Layout(target.path.clone()))?;
    let mut entry = written.to_json().as_object().cloned().unwrap_or_default();
    let timeout = entry.get("timeout").cloned();
    edit(&mut entry)?;
    if entry.get("timeout") != timeout.as_ref() {
        super::spell_out_unit(&mut entry, &path);
    }
    file.set(&path, name, Some(entry.into()))?;
    target.check_server(file, name, Some(known))
}

/// Applies `KEY=VALUE`. The value is JSON, or else a text; without one, the key is removed.
pub(super) fn apply_setting(entry: &mut Map<String, Value>, pair: &str) -> Result<(), EditError> {
    let Some((key, value)) = pair.split_once('=') else {
        return Err(EditError::Refused("write a setting as KEY=VALUE".to_owned()));
    };
    // A variable or a header is a text, and its name may have dots.
    let is_text = key.starts_with("env.") || key.starts_with("headers.");
    let parsed = serde_json::from_str(value).ok().filter(|_| !is_text);
    let value = (!value.is_empty()).then(|| parsed.unwrap_or_else(|| Value::from(value)));
    set_at(entry, &key.splitn(if is_text { 2 } else { 4 }, '.').collect::<Vec<_>>(), value);
    Ok(())
}

/// Sets or removes the value at a path of keys. Maps on the way are made, and removed once empty.
pub(super) fn set_at(map: &mut Map<String, Value>, path: &[&str], value: Option<Value>) {
    let Some((key, rest)) = path.split_first() else { return };
    let value = if rest.is_empty() {
        value
    } else {
        let mut inner = match map.get(*key) {
            Some(Value::Object(inner)) => inner.clone(),
            // `tools: [a, b]` is short for `include`.
            Some(list @ Value::Array(_)) if *key == "tools" => {
                Map::from_iter([("include".into(), list.clone())])
            }
            _ => Map::new(),
        };
        set_at(&mut inner, rest, value);
        (!inner.is_empty()).then_some(inner.into())
    };
    match value {
        Some(value) => map.insert((*key).to_owned(), value),
        None => map.remove(*key),
    };
}
