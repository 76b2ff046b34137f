//! Turns arguments that follow a repaired schema into those that the server expects.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::error::{Failure, FailureKind};
use crate::base::tool_result::to_value;
use crate::base::values::{MAX_PARSED_VALUES, has_too_many_values};

/// How to convert a value back. The tree mirrors the repaired schema, as far as is needed to tell
/// the branches of a union apart.
#[derive(Debug)]
pub(crate) enum Undo {
    /// Any value, left as it is.
    Keep,
    /// A scalar, left as it is. Its listed values, if it has any, help to choose a union's branch.
    Scalar(Vec<Value>),
    /// A string that holds the value as JSON.
    JsonText,
    Array(Box<Undo>),
    Object {
        fields: BTreeMap<String, UndoField>,
        others: Box<Undo>,
    },
    Union(Vec<Undo>),
}

/// How to convert one property back.
#[derive(Debug)]
pub(crate) struct UndoField {
    pub(super) original: String,
    pub(super) absence: Absence,
    pub(super) undo: Undo,
}

/// What it means when the model leaves a property out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Absence {
    /// The property is required.
    Refused,
    /// The property is optional.
    Allowed,
    /// The model cannot leave it out, and sends null instead.
    SentAsNull,
    /// The model cannot send null, and leaves it out instead.
    MeansNull,
}

impl Undo {
    /// Like [`apply`](Self::apply) on JSON text, which stays byte for byte unless it must change.
    pub(crate) fn apply_to_text(&self, text: Vec<u8>) -> Result<Vec<u8>, Failure> {
        if has_too_many_values(&text) {
            let message = format!(
                "The call was not sent: its arguments have more than {MAX_PARSED_VALUES} values, \
                 too many to convert back from the tool's rewritten schema. Send fewer at a time."
            );
            return Err(Failure::new(FailureKind::TooLarge, message));
        }
        let sent = to_value(&text);
        let meant = self.apply(sent.clone());
        Ok(if meant == sent { text } else { meant.to_string().into_bytes() })
    }

    /// Converts a value for the server. A value that fits no part of the tree stays as it is, for
    /// validation against the original schema to report.
    pub(crate) fn apply(&self, value: Value) -> Value {
        match (self, value) {
            (Self::JsonText, Value::String(text)) if !has_too_many_values(text.as_bytes()) => {
                serde_json::from_str(&text).unwrap_or(Value::String(text))
            }
            (Self::Array(items), Value::Array(list)) => {
                list.into_iter().map(|item| items.apply(item)).collect()
            }
            (Self::Object { fields, others }, Value::Object(sent)) => {
                let implied = fields.values().filter(|field| field.absence == Absence::MeansNull);
                let implied = implied.map(|field| (field.original.clone(), Value::Null));
                let given = sent.into_iter().filter_map(|(name, value)| match fields.get(&name) {
                    Some(field) if field.absence == Absence::SentAsNull && value.is_null() => None,
                    Some(field) => Some((field.original.clone(), field.undo.apply(value))),
                    None => Some((name, others.apply(value))),
                });
                implied.chain(given).collect()
            }
            (Self::Union(branches), value) => {
                let fitting = |exactly| branches.iter().find(|branch| branch.fits(&value, exactly));
                fitting(true).or_else(|| fitting(false)).unwrap_or(&Self::Keep).apply(value)
            }
            (_, value) => value,
        }
    }

    /// Whether the value has this shape. With `exactly`, an object must have no unknown property.
    fn fits(&self, value: &Value, exactly: bool) -> bool {
        match (self, value) {
            (Self::Keep | Self::JsonText, _) | (_, Value::Null) => true,
            (Self::Union(branches), _) => branches.iter().any(|branch| branch.fits(value, exactly)),
            (Self::Array(items), Value::Array(list)) => {
                list.iter().all(|item| items.fits(item, exactly))
            }
            (Self::Object { fields, .. }, Value::Object(sent)) => {
                fields.iter().all(|(name, field)| match sent.get(name) {
                    Some(value) => field.undo.fits(value, exactly),
                    None => field.absence != Absence::Refused,
                }) && !(exactly && sent.keys().any(|name| !fields.contains_key(name)))
            }
            (Self::Scalar(values), Value::Bool(_) | Value::Number(_) | Value::String(_)) => {
                values.is_empty() || values.contains(value)
            }
            _ => false,
        }
    }

    pub(super) fn changes_anything(&self) -> bool {
        match self {
            Self::Keep | Self::Scalar(_) => false,
            Self::JsonText => true,
            Self::Array(items) => items.changes_anything(),
            Self::Union(branches) => branches.iter().any(Self::changes_anything),
            Self::Object { fields, others } => {
                others.changes_anything()
                    || fields.iter().any(|(name, field)| {
                        *name != field.original
                            || matches!(field.absence, Absence::SentAsNull | Absence::MeansNull)
                            || field.undo.changes_anything()
                    })
            }
        }
    }
}
