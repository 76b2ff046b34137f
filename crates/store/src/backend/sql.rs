//! Statements and rows, in a form that is the same for every backend.

use std::borrow::Cow;
use std::sync::Arc;

use crate::error::StoreError;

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

/// The kind of work that a statement does. On Postgres each kind has its own connections, so that
/// neither a flood of calls nor writes that wait for a lock keep a node from reading a revocation.
#[derive(Clone, Copy)]
pub(crate) enum Workload {
    /// The labels and counters that rules need on each call.
    RuleState,
    Reads,
    Writes,
}

/// One statement, with parameters written `$1`, `$2` and so on.
#[derive(Clone)]
pub(crate) struct Sql {
    pub(super) text: Cow<'static, str>,
    pub values: Vec<Value>,
    pub(super) is_required: bool,
    /// The indexes of the values that are yet to be encrypted, each with its associated data.
    pub secrets: Vec<(usize, String)>,
    /// The subject whose watchers are woken by the commit.
    pub notifies: Option<Arc<str>>,
}

/// Makes a statement. `text` must come from the program; all input goes through [`Sql::bind`].
pub(crate) fn sql(text: impl Into<Cow<'static, str>>) -> Sql {
    Sql {
        text: text.into(),
        values: Vec::new(),
        is_required: false,
        secrets: Vec::new(),
        notifies: None,
    }
}

impl Sql {
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Binds a value that is encrypted when it is written, with `aad` as its associated data.
    pub fn bind_secret(mut self, aad: String, plain: Option<&str>) -> Self {
        self.secrets.extend(plain.map(|_| (self.values.len(), aad)));
        self.bind(plain)
    }

    /// Makes the commit of this statement wake the watchers of `subject`.
    pub fn notifying(self, subject: &str) -> Self {
        Self { notifies: Some(subject.into()), ..self }
    }

    /// Makes the transaction roll back unless this statement changes a row.
    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }
}

/// A row, whose columns are taken from left to right.
pub(crate) struct Row(pub(super) std::vec::IntoIter<Value>);

impl Row {
    pub fn into_values(self) -> Vec<Value> {
        self.0.collect()
    }

    pub fn optional_text(&mut self) -> Result<Option<String>, StoreError> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(text),
            Some(Value::Number(None)) => Ok(None),
            _ => Err(wrong_type()),
        }
    }

    pub fn optional_number(&mut self) -> Result<Option<i64>, StoreError> {
        match self.0.next() {
            Some(Value::Number(number)) => Ok(number),
            Some(Value::Text(None)) => Ok(None),
            _ => Err(wrong_type()),
        }
    }

    pub fn text(&mut self) -> Result<String, StoreError> {
        self.optional_text()?.ok_or_else(wrong_type)
    }

    pub fn number(&mut self) -> Result<i64, StoreError> {
        self.optional_number()?.ok_or_else(wrong_type)
    }
}

fn wrong_type() -> StoreError {
    StoreError::Damaged("a column holds a value of the wrong type".to_owned())
}
