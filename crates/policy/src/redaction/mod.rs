//! Replaces the text that a rule's `redact` patterns match.
//!
//! [`edits`] finds what to replace in one text, and [`output`] keeps a result within its schema.

mod edits;
mod output;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use mcpool_wire::json;

use self::output::OutputFitter;
use crate::budget;
use crate::input::Subject;
use crate::input::schema::SchemaKind;
use crate::input::texts::for_each_text;
use crate::pattern::RedactPattern;

/// A rule's `redact` and `replacement`.
pub(crate) struct Redaction {
    /// The name of the rule.
    pub rule: String,
    pub patterns: Vec<RedactPattern>,
    pub replacement: String,
}

/// The JSON `raw` with every match replaced, or `None` if the redactions match nothing. All else
/// keeps its exact bytes. If `raw` is the result of `tool`, it still fits the tool's output schema.
///
/// After an error, whose text is safe to show, nothing of `raw` may be passed on.
pub(crate) fn redact(
    raw: &[u8],
    redactions: &[&Arc<Redaction>],
    tool: Option<&Subject>,
) -> Result<Option<Vec<u8>>, String> {
    if redactions.is_empty() {
        return Ok(None);
    }
    let (mut copy, mut copied) = (Vec::new(), 0);
    let mut fitter = None;
    for_each_text(raw, &mut |text| {
        let Some(redacted) = budget::temporarily(|| edits::redact_text(text.decoded, redactions))?
        else {
            return Ok(());
        };
        let schema =
            tool.filter(|_| text.structured_path.is_some()).map(|it| it.schema(SchemaKind::Output));
        let new = match (schema.transpose()?.flatten(), text.structured_path) {
            (Some(schema), Some(path)) => fitter
                .get_or_insert_with(|| OutputFitter::new(schema))
                .fit(&text, path, &redacted)?,
            _ => json::quote(&redacted),
        };
        budget::allocate(new.len().saturating_sub(text.raw.len()))?;
        let start = text.raw.as_ptr().addr() - raw.as_ptr().addr();
        copy.extend_from_slice(&raw[copied..start]);
        copy.extend_from_slice(&new);
        copied = start + text.raw.len();
        Ok(())
    })?;
    Ok((copied > 0).then(|| {
        copy.extend_from_slice(&raw[copied..]);
        copy
    }))
}
