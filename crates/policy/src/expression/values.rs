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

use super::field_map::FieldMap;
use crate::input::arguments::{SeenKeys, check_spelling, duplicate_key_error, eq_ignore_case};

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
pub(super) struct JsonConverter<'n> {
    /// The keys whose spelling is checked, or `None` if keys are not checked at all.
    checked_keys: Option<&'n [String]>,
    value_count: usize,
}

impl<'n> JsonConverter<'n> {
    /// A converter for JSON that a server will read too. It refuses a duplicate key, and any of
    /// `checked_keys` in another case.
    pub fn strict(checked_keys: &'n [String]) -> Self {
        Self { checked_keys: Some(checked_keys), value_count: 0 }
    }

    /// A converter for JSON that no server will read.
    pub fn lenient() -> Self {
        Self { checked_keys: None, value_count: 0 }
    }

    /// Converts the `wanted` members of an object. The others are skipped, however large.
    pub fn fields<'a>(&mut self, raw: &'a [u8], wanted: &[String]) -> Result<CelValue<'a>, String> {
        let mut found: Vec<(Cow<str>, CelValue)> = Vec::new();
        for (key, value) in json::members(raw) {
            let key = json::text(key).unwrap_or_default();
            if wanted.iter().any(|name| eq_ignore_case(name, &key)) {
                if found.iter().any(|(known, _)| eq_ignore_case(known, &key)) {
                    return Err(duplicate_key_error(&key));
                }
                check_spelling(&key, wanted)?;
                found.push((key, self.value(value, 1)?));
            }
        }
        Ok(FieldMap::boxed(found))
    }

    /// Converts a whole value, which lies `depth` deep in its variable.
    pub fn value<'a>(&mut self, raw: &'a [u8], depth: usize) -> Result<CelValue<'a>, String> {
        self.value_count += 1;
        if self.value_count > MAX_VALUES || depth > MAX_DEPTH {
            return Err(format!(
                "a rule reads at most {MAX_VALUES} values, nested at most {MAX_DEPTH} deep"
            ));
        }
        Ok(match raw.first() {
            Some(b'{') => {
                let (mut members, mut seen) = (Vec::new(), SeenKeys::default());
                for (key, value) in json::members(raw) {
                    let key = json::text(key).unwrap_or_default();
                    if let Some(checked_keys) = self.checked_keys {
                        seen.insert(&key)?;
                        check_spelling(&key, checked_keys)?;
                    }
                    members.push((key, self.value(value, depth + 1)?));
                }
                map(members)
            }
            Some(b'[') => {
                let items = json::elements(raw).map(|item| self.value(item, depth + 1));
                list(items.collect::<Result<Vec<_>, _>>()?)
            }
            Some(b'"') => text(json::text(raw).unwrap_or_default()),
            Some(b't' | b'f') => flag(raw == b"true"),
            Some(b'n') | None => Box::new(CelNull),
            Some(_) => number(str::from_utf8(raw).unwrap_or_default())?,
        })
    }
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
