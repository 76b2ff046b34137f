//! Masking one server's entry of the config file, in which references to variables stay readable.

use serde_json::{Value, json};

use super::{SpecPart, mask, unmask};
use crate::admin::editor::{EditorError, ServerEntry};

/// The entry without its literal secrets.
pub fn mask_entry(entry: &ServerEntry) -> Value {
    let written = json!(entry);
    let masked = mask(written.to_string().as_bytes(), SpecPart::Settings);
    let mut masked = serde_json::from_slice(&masked).unwrap_or_default();
    show_references(&mut masked, &written);
    masked
}

/// `sent`, with each mask replaced by what `stored` has there.
pub fn unmask_entry(
    sent: &ServerEntry,
    stored: Option<&ServerEntry>,
) -> Result<ServerEntry, EditorError> {
    let (sent, stored) = (json!(sent).to_string(), stored.map(|it| json!(it).to_string()));
    let whole = unmask(sent.as_bytes(), stored.as_ref().map(String::as_bytes), SpecPart::Settings);
    let whole = whole.map_err(|path| EditorError::Invalid(super::stray_mask(&path)))?;
    serde_json::from_slice(&whole).map_err(|error| EditorError::Invalid(error.to_string()))
}

fn show_references(masked: &mut Value, written: &Value) {
    match (masked, written) {
        (Value::Object(masked), _) => {
            masked.iter_mut().for_each(|(key, value)| show_references(value, &written[key]));
        }
        (masked, Value::String(text)) if is_reference(text) => *masked = written.clone(),
        _ => {}
    }
}

/// Whether a text is `${NAME}`, alone or after an authentication scheme. A default is a literal.
fn is_reference(text: &str) -> bool {
    let schemes = ["Bearer ", "Basic ", "Token ", "token "];
    let text = schemes.iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text);
    let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| !name.contains(":-") && !name.contains(['{', '}', '=', ' ']))
}
