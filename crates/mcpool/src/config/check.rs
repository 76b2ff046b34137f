//! Keys that are unknown or repeated.

use super::Diagnostic;
use super::diagnostic::quoted;
use super::document::ConfigNode;
use super::keys::{GUARDED, Key, Shape};
use super::table::Warnings;

/// What an unknown key earns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unknown {
    /// Nothing: the file is another program's, and so is the key.
    Ignored,
    Warning,
    Error,
}

/// Checks the keys of `map`, and of the tables in it, against `known`.
pub(super) fn check_keys(
    map: &ConfigNode,
    known: &[&[Key]],
    unknown: Unknown,
    warnings: &Warnings,
) -> Result<(), Diagnostic> {
    refuse_repeats(map)?;
    let known = || known.iter().copied().flatten();
    for (name, key, value) in map.entries() {
        match known().find(|known| known.name == name).map(|known| known.shape) {
            Some(Shape::Filter(keys)) => check_keys(value, &[keys], Unknown::Error, warnings)?,
            Some(Shape::Table(keys) | Shape::FlagOr(&Shape::Table(keys))) => {
                check_keys(value, &[keys], unknown, warnings)?;
            }
            Some(Shape::Section) => refuse_nested_repeats(value)?,
            Some(_) => {}
            None => {
                let nearest = nearest(name, known().map(|known| known.name));
                let fault = key.error(format!("unknown key {}", quoted(name)));
                let is_guarded = |name: &str| GUARDED.contains(&name);
                match nearest {
                    Some(nearest) => {
                        let fault = fault.help(format!("did you mean `{nearest}`?"));
                        if unknown == Unknown::Error || is_guarded(nearest) {
                            return Err(fault);
                        }
                        warnings.add(fault);
                    }
                    None if unknown == Unknown::Error => {
                        let names: Vec<_> = known().map(|known| known.name).collect();
                        return Err(fault.help(format!("the keys here are {}", names.join(", "))));
                    }
                    None if unknown == Unknown::Ignored || is_annotation(name) => {}
                    None if is_misplaced_gate(name) => {
                        return Err(fault.help("it would have no effect here; check its indent"));
                    }
                    None => warnings.add(fault.help("it is ignored; remove it")),
                }
            }
        }
    }
    Ok(())
}

/// A place for YAML anchors, or a comment in plain JSON.
fn is_annotation(name: &str) -> bool {
    name.starts_with("x-") || name.starts_with(['_', '.', '$']) || name.starts_with("//")
}

/// A guarded key, or a key from inside one, at a level that does not take it.
fn is_misplaced_gate(name: &str) -> bool {
    let inner = ["include", "exclude", "network", "action", "when"];
    inner.contains(&name) || nearest(name, GUARDED.iter().copied()).is_some()
}

/// The candidate that `name` is most likely a misspelling of.
pub(super) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > 64 {
        return None;
    }
    let fold = |name: &str| name.replace(['_', '-', ' '], "").to_lowercase();
    let name = fold(name);
    let distance = |known: &str| {
        let known = fold(known);
        let edits = strsim::osa_distance(&name, &known);
        let is_variant = match known.as_str() {
            "policies" => name == "policy",
            "auth" => name == "authentication" || name == "authorization",
            "trust" => name == "trusted" || name == "untrusted",
            _ => name.len() >= 6 && known.starts_with(&name),
        };
        (edits <= (known.len() / 3).clamp(1, 3) || is_variant).then_some(edits)
    };
    let ranked = known.filter_map(|known| Some((distance(known)?, known)));
    ranked.min_by_key(|(edits, _)| *edits).map(|(_, known)| known)
}

fn refuse_repeats(map: &ConfigNode) -> Result<(), Diagnostic> {
    let Some(key) = map.repeated_key() else { return Ok(()) };
    let name = quoted(key.text().unwrap_or_default());
    Err(key.error(format!("{name} is set twice")).help("merge the two, or remove one"))
}

fn refuse_nested_repeats(node: &ConfigNode) -> Result<(), Diagnostic> {
    refuse_repeats(node)?;
    let values = node.entries().map(|(.., value)| value);
    values.chain(node.items().unwrap_or_default()).try_for_each(refuse_nested_repeats)
}
