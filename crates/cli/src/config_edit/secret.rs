//! What may be stored as a secret.

use super::EditError;

/// Checks that `${name}` can be written in a config.
pub fn check_secret_name(name: &str) -> Result<(), EditError> {
    let is_letter = |it: char| it.is_ascii_alphanumeric() || it == '_';
    if name.starts_with(|it: char| !it.is_ascii_digit()) && name.chars().all(is_letter) {
        return Ok(());
    }
    let why = "that is not a variable's name; give the name alone, in letters, digits and `_`";
    Err(EditError::Refused(why.to_owned()))
}

/// The value to store for what was typed or pasted.
pub fn secret_value(given: &str) -> Result<String, EditError> {
    let value = given.trim();
    if value.is_empty() || value.contains('\0') {
        return Err(EditError::Refused("the value is empty, or holds a NUL character".into()));
    }
    Ok(value.to_owned())
}
