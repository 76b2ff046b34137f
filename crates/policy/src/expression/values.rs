//! Conversion between JSON and CEL values.

use std::borrow::Cow;
use std::collections::HashMap;

use cel::Value;
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt,
};
use cel::common::value::Val;
use cel::objects::Key;
use mcpool_wire::json;
use smallvec::SmallVec;

use super::field_map::FieldMap;
use crate::budget;
use crate::input::arguments::{
    SeenKeys, check_spelling, duplicate_key_error, eq_ignore_case, quote_key,
};
use crate::input::schema::{JsonType, Schema, Step};

/// The most JSON values in one variable. It bounds the memory and the time of an expression.
const MAX_VALUES: usize = 50_000;
const MAX_DEPTH: usize = 64;

/// A CEL value, whose strings may borrow from the JSON that it was made from.
pub(super) type CelValue<'a> = Box<dyn Val + 'a>;

pub(super) fn text<'a>(text: impl Into<Cow<'a, str>>) -> CelValue<'a> {
    Box::new(CelString::from(text.into()))
}

pub(super) fn flag<'a>(flag: bool) -> CelValue<'a> {
    Box::new(CelBool::from(flag))
}

pub(super) fn integer<'a>(number: i64) -> CelValue<'a> {
    Box::new(CelInt::from(number))
}

pub(super) fn list<'a>(items: impl IntoIterator<Item = CelValue<'a>>) -> CelValue<'a> {
    Box::new(CelList::from(Vec::from_iter(items)))
}

/// A CEL map. Of two members with the same key, the later is kept.
pub(super) fn map<'a>(
    members: impl IntoIterator<Item = (Cow<'a, str>, CelValue<'a>)>,
) -> CelValue<'a> {
    let members = members.into_iter().map(|(key, value)| (CelMapKey::String(key.into()), value));
    Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
}

/// Converts JSON to CEL values, within the limits of size and depth.
pub(super) struct JsonConverter<'n, 'a> {
    /// The keys whose spelling is checked, or `None` if keys are not checked at all.
    checked_keys: Option<&'n [String]>,
    /// The schema whose types the values must have.
    schema: Option<&'n Schema>,
    /// The path to the value that is being converted.
    path: SmallVec<[Step<'a>; 4]>,
    value_count: usize,
}

impl<'n, 'a> JsonConverter<'n, 'a> {
    /// A converter for JSON that a server will read too. It refuses a duplicate key, any of
    /// `checked_keys` in another case, and a type that `schema` forbids, which a server may convert.
    pub fn strict(checked_keys: &'n [String], schema: Option<&'n Schema>) -> Self {
        Self { checked_keys: Some(checked_keys), schema, path: SmallVec::new(), value_count: 0 }
    }

    /// A converter for JSON that no server will read.
    pub fn lenient() -> Self {
        Self { checked_keys: None, schema: None, path: SmallVec::new(), value_count: 0 }
    }

    /// Converts the `wanted` members of an object. The others are skipped, however large.
    pub fn fields(&mut self, raw: &'a [u8], wanted: &[String]) -> Result<CelValue<'a>, String> {
        budget::spend(raw.len())?;
        let mut found: Vec<(Cow<str>, CelValue)> = Vec::new();
        for (key, value) in json::members(raw) {
            let key = json::text(key).unwrap_or_default();
            if wanted.iter().any(|name| eq_ignore_case(name, &key)) {
                if found.iter().any(|(known, _)| eq_ignore_case(known, &key)) {
                    return Err(duplicate_key_error(&key));
                }
                check_spelling(&key, wanted)?;
                found.push((key.clone(), self.child(Step::Key(key), value)?));
            }
        }
        Ok(FieldMap::boxed(found))
    }

    fn child(&mut self, step: Step<'a>, raw: &'a [u8]) -> Result<CelValue<'a>, String> {
        self.path.push(step);
        if let Some(schema) = self.schema
            && !schema.allows(&self.path, JsonType::of(raw))?
        {
            return Err(type_error(&self.path, JsonType::of(raw)));
        }
        let value = self.value(raw);
        self.path.pop();
        value
    }

    /// Converts a whole value.
    pub fn value(&mut self, raw: &'a [u8]) -> Result<CelValue<'a>, String> {
        self.value_count += 1;
        if self.value_count > MAX_VALUES || self.path.len() > MAX_DEPTH {
            return Err(format!(
                "a rule reads at most {MAX_VALUES} values, nested at most {MAX_DEPTH} deep"
            ));
        }
        budget::spend(32 + raw.len())?;
        Ok(match raw.first() {
            Some(b'{') => {
                let (mut members, mut seen) = (Vec::new(), SeenKeys::default());
                for (key, value) in json::members(raw) {
                    let key = decode(key)?;
                    if let Some(checked_keys) = self.checked_keys {
                        seen.insert(&key)?;
                        check_spelling(&key, checked_keys)?;
                    }
                    members.push((key.clone(), self.child(Step::Key(key), value)?));
                }
                map(members)
            }
            Some(b'[') => {
                let items = json::elements(raw).enumerate();
                let items = items.map(|(at, item)| self.child(Step::Index(at), item));
                list(items.collect::<Result<Vec<_>, _>>()?)
            }
            Some(b'"') => {
                let decoded = decode(raw)?;
                if let Some(schema) = self.schema
                    && let Some(other) = schema.conversion(&self.path, &decoded)?
                {
                    return Err(conversion_error(&self.path, other));
                }
                text(decoded)
            }
            Some(b't' | b'f') => flag(raw == b"true"),
            Some(b'n') | None => Box::new(CelNull),
            Some(_) => number(str::from_utf8(raw).unwrap_or_default())?,
        })
    }
}

/// Decodes a JSON string, and charges the copy that its escapes make necessary.
fn decode(raw: &[u8]) -> Result<Cow<'_, str>, String> {
    let text = json::text(raw).unwrap_or_default();
    if let Cow::Owned(copy) = &text {
        budget::allocate(copy.len())?;
    }
    Ok(text)
}

fn type_error(path: &[Step], found: JsonType) -> String {
    let (name, found) = (argument_name(path), found.describe());
    format!("the argument {name} is {found}, and must have the type that the tool's schema gives")
}

fn conversion_error(path: &[Step], other: JsonType) -> String {
    let (name, other) = (argument_name(path), other.describe());
    format!("the argument {name} is a string that the server may read as {other}; send {other}")
}

fn argument_name(path: &[Step]) -> String {
    let steps = path.iter().map(|step| match step {
        Step::Key(key) => Cow::Borrowed(&key[..key.floor_char_boundary(64)]),
        Step::Index(at) => at.to_string().into(),
    });
    quote_key(&steps.collect::<Vec<_>>().join("."))
}

/// A JSON number as an `int`, else a `uint`, else a `double`, so integers are exact up to 64 bits.
fn number<'a>(digits: &str) -> Result<CelValue<'a>, String> {
    let unsigned = |_| digits.parse::<u64>().map(|it| Box::new(CelUInt::from(it)) as CelValue);
    let double = |_| digits.parse::<f64>().map(|it| Box::new(CelDouble::from(it)) as CelValue);
    digits.parse().map(integer).or_else(unsigned).or_else(double).map_err(|error| error.to_string())
}

/// The value of an expression, as JSON.
pub(crate) fn to_json(value: &Value) -> Result<serde_json::Value, String> {
    let no_form = || "its value has no form in JSON".to_owned();
    Ok(match value {
        Value::Null => serde_json::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::UInt(number) => (*number).into(),
        Value::Float(number) => serde_json::Number::from_f64(*number).ok_or_else(no_form)?.into(),
        Value::String(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        Value::Map(members) => {
            let member = |(key, value): (&Key, &Value)| match key {
                Key::String(key) => Ok((key.to_string(), to_json(value)?)),
                _ => Err(no_form()),
            };
            members.map.iter().map(member).collect::<Result<_, _>>()?
        }
        _ => return Err(no_form()),
    })
}
