//! Evaluates the commonest conditions on the arguments' text, without building CEL values.
//!
//! It gives `None` at anything else and at every fault, and the CEL library then decides.

use std::borrow::Cow;
use std::collections::HashMap;

use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue, operators};
use mcpool_wire::json;
use regex::Regex;
use smallvec::SmallVec;

use super::arguments::is_same_but_for_case;

#[derive(PartialEq)]
enum Scalar<'a> {
    Flag(bool),
    Integer(i64),
    Text(Cow<'a, str>),
}

pub(super) struct Shortcut<'a> {
    members: SmallVec<[(&'a str, &'a [u8]); 4]>,
    patterns: &'a HashMap<String, Regex>,
}

impl<'a> Shortcut<'a> {
    /// `None` unless each of `fields` is absent, or is a scalar under one key of that spelling.
    pub fn over(
        arguments: &'a [u8],
        fields: &'a [String],
        patterns: &'a HashMap<String, Regex>,
    ) -> Option<Self> {
        let mut members: SmallVec<[(&str, &[u8]); 4]> = SmallVec::new();
        for (key, value) in json::members(arguments) {
            let key = json::text(key)?;
            let Some(field) = fields.iter().find(|field| is_same_but_for_case(field, &key)) else {
                continue;
            };
            let is_repeated = members.iter().any(|(known, _)| known == field);
            if *field != key || is_repeated || matches!(value.first(), Some(b'{' | b'[')) {
                return None;
            }
            members.push((field, value));
        }
        Some(Self { members, patterns })
    }

    pub fn flag(&self, node: &'a IdedExpr) -> Option<bool> {
        let Scalar::Flag(flag) = self.value(node)? else { return None };
        Some(flag)
    }

    fn text(&self, node: &'a IdedExpr) -> Option<Cow<'a, str>> {
        let Scalar::Text(text) = self.value(node)? else { return None };
        Some(text)
    }

    fn value(&self, node: &'a IdedExpr) -> Option<Scalar<'a>> {
        match &node.expr {
            Expr::Literal(LiteralValue::Boolean(flag)) => Some(Scalar::Flag(*flag.inner())),
            Expr::Literal(LiteralValue::Int(number)) => Some(Scalar::Integer(*number.inner())),
            Expr::Literal(LiteralValue::String(text)) => Some(Scalar::Text(text.inner().into())),
            Expr::Select(select) if matches!(&select.operand.expr, Expr::Ident(name) if name == "args") =>
            {
                let found = self.members.iter().find(|(field, _)| *field == select.field);
                match found.map(|(_, value)| *value) {
                    _ if select.test => Some(Scalar::Flag(found.is_some())),
                    Some(flag @ (b"true" | b"false")) => Some(Scalar::Flag(flag == b"true")),
                    Some(text @ [b'"', ..]) => json::text(text).map(Scalar::Text),
                    other => str::from_utf8(other?).ok()?.parse().ok().map(Scalar::Integer),
                }
            }
            Expr::Call(call) => self.call(call),
            _ => None,
        }
    }

    fn call(&self, call: &'a CallExpr) -> Option<Scalar<'a>> {
        let name = call.func_name.as_str();
        Some(Scalar::Flag(match (name, call.target.as_deref(), &call.args[..]) {
            (operators::LOGICAL_AND, None, [left, right]) => {
                self.flag(left)? && self.flag(right)?
            }
            (operators::LOGICAL_OR, None, [left, right]) => self.flag(left)? || self.flag(right)?,
            (operators::LOGICAL_NOT, None, [only]) => !self.flag(only)?,
            (operators::EQUALS, None, [left, right]) => self.value(left)? == self.value(right)?,
            (operators::NOT_EQUALS, None, [left, right]) => {
                self.value(left)? != self.value(right)?
            }
            ("contains", Some(text), [part]) => self.text(text)?.contains(&*self.text(part)?),
            ("startsWith", Some(text), [part]) => self.text(text)?.starts_with(&*self.text(part)?),
            ("endsWith", Some(text), [part]) => self.text(text)?.ends_with(&*self.text(part)?),
            ("matches", Some(text), [pattern]) => {
                self.patterns.get(&*self.text(pattern)?)?.is_match(&self.text(text)?)
            }
            ("size", None, [text]) | ("size", Some(text), []) => {
                return self
                    .text(text)
                    .filter(|it| it.is_ascii())
                    .map(|it| Scalar::Integer(it.len() as i64));
            }
            (_, None, [left, right]) => match (name, self.value(left)?, self.value(right)?) {
                (operators::LESS, Scalar::Integer(left), Scalar::Integer(right)) => left < right,
                (operators::LESS_EQUALS, Scalar::Integer(left), Scalar::Integer(right)) => {
                    left <= right
                }
                (operators::GREATER, Scalar::Integer(left), Scalar::Integer(right)) => left > right,
                (operators::GREATER_EQUALS, Scalar::Integer(left), Scalar::Integer(right)) => {
                    left >= right
                }
                _ => return None,
            },
            _ => return None,
        }))
    }
}

#[test]
fn it_agrees_with_the_library_wherever_it_answers() {
    use super::{Expression, Facts, Kind, Level, Subject};

    #[rustfmt::skip]
    let atoms = [
        "has(args.x)", "args.x", "!args.x", "args.x == 1", "args.x != 'ab'", "args.x == args.y",
        "args.x < 1", "args.x <= 1", "size(args.x) > 1", "args.x.size() >= 2", "args.y == true",
        "args.x.contains('b')", "args.x.startsWith('a')", "args.x.endsWith(args.y)",
        "args.x.matches('^a')", "has(args.X)", "principal.user == ''",
    ];
    #[rustfmt::skip]
    let values = [
        "true", "false", "null", "0", "-0", "1", "1.0", "1e0", "18446744073709551615", "\"1\"",
        "\"ab\"", r#""\u0061""#, "\"é\"", "[1,2]", r#"{"a":1,"A":2}"#, "1,\"x\":2", "1,\"X\":2",
    ];
    let both = values
        .iter()
        .flat_map(|x| ["true", "1", "\"b\""].map(|y| format!(r#"{{"x":{x},"y":{y}}}"#)));
    let samples: Vec<_> = both.chain(["{}", r#"{"X":1}"#].map(str::to_owned)).collect();
    let joined = atoms.iter().flat_map(|it| {
        [
            it.to_string(),
            format!("{it} && args.y"),
            format!("has(args.y) && {it}"),
            format!("{it} || args.x"),
        ]
    });
    let (subject, caller_context) =
        (Subject::new(Kind::Tool, "s", true, "t", None), Default::default());
    let mut answered = 0;
    for source in joined {
        let expression = Expression::compile(&source).unwrap();
        for arguments in &samples {
            let facts = Facts {
                arguments: Some(arguments.as_bytes()),
                ..Facts::new(&subject, "a", &caller_context)
            };
            let Some(holds) = expression.by_shortcut(&facts) else { continue };
            assert_eq!(
                expression.evaluate(&facts, Level::Gateway),
                Ok(holds.into()),
                "{source} on {arguments}"
            );
            answered += 1;
        }
    }
    assert!(answered > 500, "{answered}");
}
