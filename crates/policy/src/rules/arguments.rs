//! JSON as CEL values. A rule must see what the server will see, so arguments that parsers read
//! in different ways are refused: a key twice, or a key in another case, which Go takes as the same.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use cel::Value;
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt,
};
use cel::common::value::Val;
use cel::objects::Key;
use mcpool_wire::json::{self, Object};

/// Bounds the memory and the time of one expression.
const MAX_VALUES: usize = 50_000;
const MAX_DEPTH: usize = 64;

pub(super) type Boxed<'a> = Box<dyn Val + 'a>;

pub(super) fn text<'a>(text: impl Into<Cow<'a, str>>) -> Boxed<'a> {
    Box::new(CelString::from(text.into()))
}

pub(super) fn flag<'a>(flag: bool) -> Boxed<'a> {
    Box::new(CelBool::from(flag))
}

pub(super) fn integer<'a>(number: i64) -> Boxed<'a> {
    Box::new(CelInt::from(number))
}

pub(super) fn list<'a>(items: impl IntoIterator<Item = Boxed<'a>>) -> Boxed<'a> {
    Box::new(CelList::from(Vec::from_iter(items)))
}

pub(super) fn map<'a, K: Into<Cow<'a, str>>>(
    members: impl IntoIterator<Item = (K, Boxed<'a>)>,
) -> Boxed<'a> {
    let key = |key: K| match key.into() {
        Cow::Borrowed(key) => CelMapKey::from(key),
        Cow::Owned(key) => CelMapKey::from(key),
    };
    Box::new(CelMap::from(
        members.into_iter().map(|(name, value)| (key(name), value)).collect::<HashMap<_, _>>(),
    ))
}

fn folded(key: &str) -> impl Iterator<Item = char> {
    let simple = |letter| match letter {
        '\u{17f}' => 's',
        '\u{130}' | '\u{131}' => 'i',
        other => other,
    };
    key.chars().map(simple).flat_map(char::to_lowercase)
}

pub(super) fn is_same_but_for_case(one: &str, other: &str) -> bool {
    match one.is_ascii() && other.is_ascii() {
        true => one.eq_ignore_ascii_case(other),
        false => folded(one).eq(folded(other)),
    }
}

fn shown(key: &str) -> String {
    format!("{:?}", &key[..key.floor_char_boundary(64)])
}

fn repeated(key: &str) -> String {
    format!("the key {} is there twice, or in two cases", shown(key))
}

/// Refuses a key that is one of `names` in another case.
fn check_spelling(key: &str, names: &[String]) -> Result<(), String> {
    match names.iter().find(|name| is_same_but_for_case(name, key)) {
        Some(name) if !names.iter().any(|name| name == key) => {
            Err(format!("the key {} must be spelled {name:?}", shown(key)))
        }
        _ => Ok(()),
    }
}

/// Converts JSON, within the limits.
pub(super) struct Reader<'n> {
    /// The keys that the expression looks for, or `None` where no server will read the JSON.
    names: Option<&'n [String]>,
    values: usize,
}

impl<'n> Reader<'n> {
    pub fn strict(names: &'n [String]) -> Self {
        Self { names: Some(names), values: 0 }
    }

    pub fn lenient() -> Self {
        Self { names: None, values: 0 }
    }

    /// Only these members of an object. The others are skipped, however large.
    pub fn members<'a>(&mut self, raw: &'a [u8], wanted: &[String]) -> Result<Boxed<'a>, String> {
        let mut found: Vec<(Cow<str>, Boxed)> = Vec::new();
        for (key, value) in json::members(raw) {
            let key = json::text(key).unwrap_or_default();
            if wanted.iter().any(|name| is_same_but_for_case(name, &key)) {
                if found.iter().any(|(known, _)| is_same_but_for_case(known, &key)) {
                    return Err(repeated(&key));
                }
                check_spelling(&key, wanted)?;
                found.push((key, self.value(value, 1)?));
            }
        }
        Ok(map(found))
    }

    pub fn value<'a>(&mut self, raw: &'a [u8], depth: usize) -> Result<Boxed<'a>, String> {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_DEPTH {
            return Err(format!(
                "a rule reads at most {MAX_VALUES} values, nested at most {MAX_DEPTH} deep"
            ));
        }
        Ok(match raw.first() {
            Some(b'{') => {
                let (mut members, mut seen) = (Vec::new(), HashSet::<String>::new());
                for (key, value) in json::members(raw) {
                    let key = json::text(key).unwrap_or_default();
                    if let Some(names) = self.names {
                        if !seen.insert(folded(&key).collect()) {
                            return Err(repeated(&key));
                        }
                        check_spelling(&key, names)?;
                    }
                    members.push((key, self.value(value, depth + 1)?));
                }
                map(members)
            }
            Some(b'[') => {
                list(json::elements(raw).map(|item| self.value(item, depth + 1)).collect::<Result<
                    Vec<_>,
                    _,
                >>(
                )?)
            }
            Some(b'"') => text(json::text(raw).unwrap_or_default()),
            Some(b't' | b'f') => flag(raw == b"true"),
            Some(b'n') | None => Box::new(CelNull),
            Some(_) => number(str::from_utf8(raw).unwrap_or_default())?,
        })
    }
}

/// Integers are exact up to 64 bits.
fn number<'a>(digits: &str) -> Result<Boxed<'a>, String> {
    let unsigned = |_| digits.parse::<u64>().map(|it| Box::new(CelUInt::from(it)) as Boxed);
    let double = |_| digits.parse::<f64>().map(|it| Box::new(CelDouble::from(it)) as Boxed);
    digits.parse().map(integer).or_else(unsigned).or_else(double).map_err(|error| error.to_string())
}

/// For arguments that a person or another program will read whole.
pub(crate) fn check_unambiguous(raw: &[u8]) -> Result<(), String> {
    let mut seen = HashSet::<String>::new();
    for (key, value) in json::members(raw) {
        let key = json::text(key).unwrap_or_default();
        if !seen.insert(folded(&key).collect()) {
            return Err(repeated(&key));
        }
        check_unambiguous(value)?;
    }
    json::elements(raw).try_for_each(check_unambiguous)
}

/// `raw` with the member `name` set or removed. Its repeats and its other cases go.
pub(super) fn with_member(raw: &[u8], name: &str, mut value: Option<&[u8]>) -> Vec<u8> {
    let mut copy = Object::new();
    for (key, old) in json::members(raw) {
        copy = match is_same_but_for_case(&json::text(key).unwrap_or_default(), name) {
            true => copy.maybe(name, value.take()),
            false => copy.member(key, old),
        };
    }
    copy.maybe(name, value).finish()
}

pub(super) fn to_json(value: &Value) -> Result<serde_json::Value, String> {
    let unfit = || "its value has no form in JSON".to_owned();
    Ok(match value {
        Value::Null => serde_json::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::UInt(number) => (*number).into(),
        Value::Float(number) => serde_json::Number::from_f64(*number).ok_or_else(unfit)?.into(),
        Value::String(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        Value::Map(members) => {
            let member = |(key, value): (&Key, &Value)| match key {
                Key::String(key) => Ok((key.to_string(), to_json(value)?)),
                _ => Err(unfit()),
            };
            members.map.iter().map(member).collect::<Result<_, _>>()?
        }
        _ => return Err(unfit()),
    })
}
