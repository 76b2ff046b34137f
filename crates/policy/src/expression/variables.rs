//! The variables that a rule's expressions can read.
//!
//! To add a variable, give it a variant of [`Variable`], a name in [`Variable::BY_NAME`] and an arm
//! in [`Variable::value`], and describe it in the manual's policy reference. List its fields, if it
//! has any, in [`Variable::fields`]. It joins `KNOWN_WHEN_LISTING` only if it depends on neither the
//! call nor the time.
//!
//! If its value needs something that [`RuleInput`] lacks, add a field there, set it in
//! `evaluation/call.rs` and `explain.rs`, and copy it in `input/owned.rs` for worker threads.

use mcpool_wire::json;

use super::field_map::FieldMap;
use super::values::{CelValue, JsonConverter, flag, integer, list, map, text};
use crate::budget;
use crate::caller::{displayed_session_id, principal_id};
use crate::input::RuleInput;
use crate::input::schema::SchemaKind;
use crate::level::Level;

/// A variable that an expression can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variable {
    Kind,
    Name,
    Tool,
    Server,
    Trusted,
    Annotations,
    Agent,
    Principal,
    Session,
    Args,
    Labels,
    Counters,
    Result,
    Now,
}

impl Variable {
    /// Each variable under its name in CEL, in the order in which an error lists them.
    pub(super) const BY_NAME: &[(&str, Self)] = &[
        ("args", Self::Args),
        ("result", Self::Result),
        ("tool", Self::Tool),
        ("name", Self::Name),
        ("kind", Self::Kind),
        ("server", Self::Server),
        ("trusted", Self::Trusted),
        ("annotations", Self::Annotations),
        ("agent", Self::Agent),
        ("principal", Self::Principal),
        ("session", Self::Session),
        ("labels", Self::Labels),
        ("counters", Self::Counters),
        ("now", Self::Now),
    ];

    /// The variables that have a value when a list is filtered. Only a condition that reads no
    /// others can hide a tool from the list.
    pub const KNOWN_WHEN_LISTING: VariableSet = VariableSet::of(&[
        Self::Kind,
        Self::Name,
        Self::Tool,
        Self::Server,
        Self::Trusted,
        Self::Annotations,
        Self::Agent,
        Self::Principal,
    ]);

    /// The fields that an expression may select, or `None` if it may select any.
    pub(super) fn fields(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Principal => Some(&["id", "user", "groups", "claims"]),
            Self::Result => Some(&["text", "is_error", "structured", "size"]),
            Self::Args | Self::Annotations | Self::Counters => None,
            _ => Some(&[]),
        }
    }

    /// The variable's value for a rule of this level. Fields that `usage` does not read may be left
    /// out.
    pub(super) fn value<'a>(
        self,
        usage: &'a FieldUsage,
        input: &RuleInput<'a>,
        level: Level,
    ) -> Result<CelValue<'a>, String> {
        let (subject, context) = (input.subject, input.context);
        let lenient = |raw: Option<&'a [u8]>| JsonConverter::lenient().value(raw.unwrap_or(b"{}"));
        Ok(match self {
            Self::Kind => text(subject.kind.name()),
            Self::Name => text(subject.normalized_name()),
            Self::Tool => text(subject.normalized_full_name()),
            Self::Server => text(subject.server),
            Self::Trusted => flag(subject.is_trusted),
            Self::Annotations => annotations(subject.definition.unwrap_or_default())?,
            Self::Agent => text(input.agent),
            Self::Session => text(displayed_session_id(context).unwrap_or_default()),
            Self::Principal => {
                let claims = context.identity.as_ref().and_then(|it| it.claims.as_deref());
                let user = context.user.as_deref().unwrap_or_default();
                let fields = [
                    ("id", usage.reads("id").then(|| text(principal_id(context)))),
                    ("user", usage.reads("user").then(|| text(user))),
                    ("groups", usage.reads("groups").then(|| groups(claims))),
                    ("claims", usage.reads("claims").then(|| lenient(claims)).transpose()?),
                ];
                let fields = fields.into_iter().filter_map(|(name, it)| Some((name.into(), it?)));
                if usage.is_whole { map(fields) } else { FieldMap::boxed(fields.collect()) }
            }
            Self::Args if usage.is_whole => {
                let names = [&usage.nested_keys[..], &usage.fields].concat();
                JsonConverter::strict(&names, subject.schema(SchemaKind::Input)?)
                    .value(input.require_arguments()?)?
            }
            Self::Args => {
                JsonConverter::strict(&usage.nested_keys, subject.schema(SchemaKind::Input)?)
                    .fields(input.require_arguments()?, &usage.fields)?
            }
            Self::Labels => list(input.labels(level).into_iter().map(text)),
            Self::Counters => {
                let unset = usage.fields.iter().map(|name| (name.as_str(), 0));
                let set = input.state.into_iter().flat_map(|state| state.counters(level));
                map(unset.chain(set).map(|(name, count)| (name.into(), integer(count))))
            }
            Self::Result => {
                let result = input.result.ok_or("there is no result yet")?;
                let structured = usage.reads("structured").then(|| result.structured());
                let fields = [
                    ("text", text(if usage.reads("text") { result.text()? } else { "" })),
                    ("is_error", flag(result.is_error)),
                    ("structured", lenient(structured.transpose()?.flatten())?),
                    ("size", integer(result.json.len() as i64)),
                ];
                map(fields.map(|(name, value)| (name.into(), value)))
            }
            Self::Now => integer(mcpool_store::internal::now_ms() / 1000),
        })
    }
}

/// The claim `groups` as a list, which is empty if the claim is missing.
fn groups(claims: Option<&[u8]>) -> CelValue<'_> {
    let claim = claims.and_then(|claims| json::get(claims, "groups")).unwrap_or_default();
    list(json::elements(claim).chain([claim]).filter_map(json::text).map(text))
}

/// A tool's annotations. A hint that is missing, or is no boolean, gets the most cautious value.
fn annotations(definition: &[u8]) -> Result<CelValue<'_>, String> {
    budget::spend(definition.len())?;
    let raw = json::get(definition, "annotations").unwrap_or_default();
    let says = |hint: &str, value: &[u8]| json::get(raw, hint) == Some(value);
    let is_read_only = says("readOnlyHint", b"true");
    let hints = [
        ("readOnlyHint", is_read_only),
        ("destructiveHint", !is_read_only && !says("destructiveHint", b"false")),
        ("idempotentHint", says("idempotentHint", b"true")),
        ("openWorldHint", !says("openWorldHint", b"false")),
    ];
    let mut converter = JsonConverter::lenient();
    let listed = json::members(raw)
        .map(|(key, value)| Ok((json::text(key).unwrap_or_default(), converter.value(value)?)));
    let listed = listed.collect::<Result<Vec<_>, String>>()?;
    Ok(map(listed.into_iter().chain(hints.map(|(hint, value)| (hint.into(), flag(value))))))
}

/// Which parts of one variable an expression reads.
#[derive(Default, PartialEq)]
pub(super) struct FieldUsage {
    /// The fields that the expression selects by name, sorted.
    pub fields: Vec<String>,
    /// Whether the expression also uses the variable as a whole, and so may read any field.
    pub is_whole: bool,
    /// The keys that the expression selects from any other value, such as the `b` of `args.a.b`.
    pub nested_keys: Vec<String>,
}

impl FieldUsage {
    fn reads(&self, field: &str) -> bool {
        self.is_whole || self.fields.iter().any(|it| it == field)
    }
}

/// A set of variables, one bit each.
#[derive(Clone, Copy, Default)]
pub(crate) struct VariableSet(u64);

impl VariableSet {
    pub const fn of(variables: &[Variable]) -> Self {
        match variables {
            [] => Self(0),
            [first, rest @ ..] => Self((1 << *first as u64) | Self::of(rest).0),
        }
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn contains(self, variable: Variable) -> bool {
        self.0 & (1 << variable as u64) != 0
    }

    pub fn is_subset(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}
