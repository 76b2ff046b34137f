//! Reports keys that are unknown, misspelt or repeated.

use crate::config::model::keys::{Key, SECURITY_KEYS, UnknownKeyPolicy, ValueShape};
use crate::config::syntax::diagnostic::{Diagnostic, quoted};
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::map_reader::{MapReader, Warnings};
use crate::config::syntax::spelling::nearest;

/// Validates the keys of `map`, and of the maps nested in it, against `known`.
pub(super) fn check_keys(
    map: &ConfigNode,
    known: &[&[Key]],
    unknown: UnknownKeyPolicy,
    warnings: &Warnings,
) -> Result<(), Diagnostic> {
    refuse_repeats(map)?;
    let known = || known.iter().copied().flatten();
    for (name, key, value) in map.entries() {
        match known().find(|known| known.name == name).map(|known| known.shape) {
            Some(ValueShape::Filter(keys)) => {
                check_keys(value, &[keys], UnknownKeyPolicy::Error, warnings)?
            }
            Some(ValueShape::Map(keys) | ValueShape::FlagOr(&ValueShape::Map(keys))) => {
                check_keys(value, &[keys], unknown, warnings)?;
            }
            Some(ValueShape::Section) => refuse_nested_repeats(value)?,
            Some(_) => {}
            None => {
                let nearest = nearest(name, known().map(|known| known.name));
                let problem = key.error(format!("unknown key {}", quoted(name)));
                let is_security_key = |name: &str| SECURITY_KEYS.contains(&name);
                match nearest {
                    Some(nearest) => {
                        let problem = problem.help(format!("did you mean `{nearest}`?"));
                        if unknown == UnknownKeyPolicy::Error || is_security_key(nearest) {
                            return Err(problem);
                        }
                        warnings.add(problem);
                    }
                    None if unknown == UnknownKeyPolicy::Error => {
                        let names: Vec<_> = known().map(|known| known.name).collect();
                        return Err(problem.help(format!("the keys here are {}", names.join(", "))));
                    }
                    None if unknown == UnknownKeyPolicy::Ignored || is_annotation(name) => {}
                    None if is_misplaced_security_key(name) => {
                        return Err(problem.help("it would have no effect here; check its indent"));
                    }
                    None => warnings.add(problem.help("it is ignored; remove it")),
                }
            }
        }
    }
    Ok(())
}

/// Whether the key only holds YAML anchors, or stands for a comment in plain JSON.
fn is_annotation(name: &str) -> bool {
    name.starts_with("x-") || name.starts_with(['_', '.', '$']) || name.starts_with("//")
}

/// Whether an unknown key is a security key, or a key from inside one, written at the wrong level.
fn is_misplaced_security_key(name: &str) -> bool {
    let inner = ["include", "exclude", "network", "action", "when"];
    inner.contains(&name) || nearest(name, SECURITY_KEYS.iter().copied()).is_some()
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

/// Reads a map in which an unknown key is an error. `true` stands for an empty map, `false` gives
/// `Some(None)`, and an absent key gives `None`.
pub(super) fn optional_strict_map<'a>(
    parent: MapReader<'a>,
    key: &str,
    known: &[Key],
) -> Result<Option<Option<MapReader<'a>>>, Diagnostic> {
    let Some(node) = parent.get(key) else { return Ok(None) };
    if let Some(is_on) = node.flag() {
        return Ok(Some(is_on.then(|| MapReader::new(None, parent.warnings))));
    }
    let reader = parent.nested(key)?;
    check_keys(node, &[known], UnknownKeyPolicy::Error, parent.warnings)?;
    Ok(Some(Some(reader)))
}
