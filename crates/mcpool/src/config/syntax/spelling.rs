//! Finds the word that a misspelt key or value was meant to be.

/// The candidate that `name` is most likely a misspelling of.
pub(crate) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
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
