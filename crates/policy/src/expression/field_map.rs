//! A small CEL map for a variable of which an expression only selects fields.

use std::borrow::Cow;

use cel::ExecutionError;
use cel::common::traits::{Container, Indexer};
use cel::common::types::{CelString, MAP_TYPE, Type};
use cel::common::value::{CowVal, Val};

/// The few fields of a variable that an expression names.
///
/// The library's own map costs a hash table for each call and a hash for each lookup. This map is a
/// list, and supports only what selects a field: `a.b`, `a["b"]`, their optional forms, `has` and
/// `in`. A variable that is used in any other way must be the library's map.
#[derive(Debug)]
pub(super) struct FieldMap<'a>(Vec<(Cow<'a, str>, Box<dyn Val + 'a>)>);

impl<'a> FieldMap<'a> {
    pub fn boxed(fields: Vec<(Cow<'a, str>, Box<dyn Val + 'a>)>) -> Box<dyn Val + 'a> {
        Box::new(Self(fields))
    }

    fn find(&self, name: &str) -> Option<&(dyn Val + 'a)> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| &**value)
    }
}

fn field_name(key: &dyn Val) -> Result<&str, ExecutionError> {
    key.downcast_ref::<CelString>().map(CelString::inner).ok_or_else(|| {
        let got = key.get_type().name().to_owned();
        ExecutionError::UnexpectedType { got, want: "string".to_owned() }
    })
}

impl Val for FieldMap<'_> {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(self)
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(Self(self.0.clone()))
    }
}

impl Container for FieldMap<'_> {
    fn contains(&self, key: &dyn Val) -> Result<bool, ExecutionError> {
        Ok(self.find(field_name(key)?).is_some())
    }
}

impl Indexer for FieldMap<'_> {
    fn get<'b, 'v>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        let name = field_name(key)?;
        match self.find(name) {
            Some(value) => Ok(CowVal::Borrowed(value)),
            None => Err(ExecutionError::NoSuchKey(name.to_owned().into())),
        }
    }

    fn steal<'v>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(key).map(CowVal::into_owned)
    }
}
