//! Statements and rows in a form that no one database owns.

use std::borrow::Cow;
use std::sync::Arc;

use crate::StoreError;

/// The value of a parameter or a column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Number(Option<i64>),
    Text(Option<String>),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(Some(number))
    }
}

impl From<Option<i64>> for Value {
    fn from(number: Option<i64>) -> Self {
        Self::Number(number)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Some(text).into()
    }
}

impl From<Option<&str>> for Value {
    fn from(text: Option<&str>) -> Self {
        Self::Text(text.map(str::to_owned))
    }
}

/// One statement, with parameters written `$1`, `$2` and so on.
#[derive(Clone)]
pub(crate) struct Sql {
    pub(super) text: Cow<'static, str>,
    pub(super) values: Vec<Value>,
    pub(super) is_required: bool,
    /// The values that are yet to be sealed, and for which places.
    pub(super) secrets: Vec<(usize, String)>,
    pub(super) hint: Option<Arc<str>>,
}

/// `text` is written by the program. Whatever came from outside goes through [`Sql::bind`].
pub(crate) fn sql(text: impl Into<Cow<'static, str>>) -> Sql {
    Sql {
        text: text.into(),
        values: Vec::new(),
        is_required: false,
        secrets: Vec::new(),
        hint: None,
    }
}

impl Sql {
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Binds a value that is sealed for `place` when it is written.
    pub fn bind_sealed(mut self, place: String, plain: Option<&str>) -> Self {
        self.secrets.extend(plain.map(|_| (self.values.len(), place)));
        self.bind(plain)
    }

    /// Once this statement is committed, those who watch for `subject` are woken.
    pub fn hinting(self, subject: &str) -> Self {
        Self { hint: Some(subject.into()), ..self }
    }

    /// Unless this statement changes a row, its transaction is undone.
    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }
}

/// A row, whose columns are taken from left to right.
pub(crate) struct Row(pub(super) std::vec::IntoIter<Value>);

impl Row {
    pub fn optional_text(&mut self) -> Result<Option<String>, StoreError> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(text),
            Some(Value::Number(None)) => Ok(None),
            _ => Err(misfit()),
        }
    }

    pub fn optional_number(&mut self) -> Result<Option<i64>, StoreError> {
        match self.0.next() {
            Some(Value::Number(number)) => Ok(number),
            Some(Value::Text(None)) => Ok(None),
            _ => Err(misfit()),
        }
    }

    pub fn text(&mut self) -> Result<String, StoreError> {
        self.optional_text()?.ok_or_else(misfit)
    }

    pub fn number(&mut self) -> Result<i64, StoreError> {
        self.optional_number()?.ok_or_else(misfit)
    }
}

fn misfit() -> StoreError {
    StoreError::Damaged("a column holds a value of the wrong type".to_owned())
}
