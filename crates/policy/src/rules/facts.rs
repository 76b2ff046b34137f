//! What an expression can read.

use mcpool::internal::CallerContext;
use mcpool_wire::json;

use super::arguments::{Boxed, Reader, flag, integer, list, map, text};
use super::expression::Read;
use super::{Level, Returned, Subject};
use crate::marks::Marks;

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
    pub(super) const NAMED: [(&str, Self); 14] = [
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

    /// The bits of those that are known when a list is made: all before `Session`.
    pub(super) const KNOWN_TO_LISTS: u16 = Self::Session.bit() - 1;

    pub(super) const fn bit(self) -> u16 {
        1 << self as u16
    }

    /// Its fields, where they are always the same.
    pub(super) fn fields(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Principal => Some(&["id", "user", "claims"]),
            Self::Result => Some(&["text", "is_error", "structured", "size"]),
            Self::Args | Self::Annotations | Self::Counters => None,
            _ => Some(&[]),
        }
    }
}

/// One call, as far as it has got.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub subject: &'a Subject<'a>,
    pub agent: &'a str,
    pub caller_context: &'a CallerContext,
    /// `None` for a task whose call's arguments were too large to keep.
    pub arguments: Option<&'a [u8]>,
    /// The labels that the session was made with.
    pub given_labels: &'a [String],
    pub marks: Option<&'a Marks>,
    pub result: Option<&'a Returned<'a>>,
}

/// A caller without a credential is `local`.
pub(crate) fn principal_of(caller_context: &CallerContext) -> &str {
    caller_context.identity.as_ref().map_or("local", |identity| &identity.principal)
}

impl<'a> Facts<'a> {
    /// What is known of a subject before any call.
    pub fn new(
        subject: &'a Subject<'a>,
        agent: &'a str,
        caller_context: &'a CallerContext,
    ) -> Self {
        Self {
            subject,
            agent,
            caller_context,
            arguments: None,
            given_labels: &[],
            marks: None,
            result: None,
        }
    }

    pub fn known_arguments(&self) -> Result<&'a [u8], String> {
        self.arguments.ok_or_else(|| {
            "the arguments of the call that made this task were too large to keep".to_owned()
        })
    }

    /// The labels that a rule of this level sees.
    pub fn labels(&self, level: Level) -> Vec<&'a str> {
        let set = self.marks.into_iter().flat_map(|marks| marks.labels(level));
        let mut labels: Vec<_> = self.given_labels.iter().map(String::as_str).chain(set).collect();
        labels.sort_unstable();
        labels.dedup();
        labels
    }

    /// `nested` are the keys that the expression looks for below the variables' own.
    pub(super) fn value(
        &self,
        read: &'a Read,
        nested: &[String],
        level: Level,
    ) -> Result<Boxed<'a>, String> {
        let (subject, caller_context) = (self.subject, self.caller_context);
        let wants = |field: &str| read.is_whole || read.fields.iter().any(|it| it == field);
        let lenient = |wanted: bool, raw: Option<&'a [u8]>| {
            Reader::lenient().value(raw.filter(|_| wanted).unwrap_or(b"{}"), 0)
        };
        Ok(match read.variable {
            Variable::Kind => text(subject.kind.name()),
            Variable::Name => text(subject.plain_name()),
            Variable::Tool => text([subject.server, "__", subject.plain_name()].concat()),
            Variable::Server => text(subject.server),
            Variable::Trusted => flag(subject.is_trusted),
            Variable::Annotations => annotations(subject.definition.unwrap_or_default())?,
            Variable::Agent => text(self.agent),
            Variable::Session => text(crate::shown_session(caller_context).unwrap_or_default()),
            Variable::Principal => {
                let claims = caller_context.identity.as_ref().and_then(|it| it.claims.as_deref());
                let claims = wants("claims").then(|| lenient(true, claims)).transpose()?;
                let names = [
                    ("id", principal_of(caller_context)),
                    ("user", caller_context.user.as_deref().unwrap_or_default()),
                ];
                let names = names.into_iter().filter(|(field, _)| wants(field));
                map(names
                    .map(|(field, name)| (field, text(name)))
                    .chain(claims.map(|claims| ("claims", claims))))
            }
            Variable::Args if read.is_whole => Reader::strict(&[nested, &read.fields].concat())
                .value(self.known_arguments()?, 0)?,
            Variable::Args => {
                Reader::strict(nested).members(self.known_arguments()?, &read.fields)?
            }
            Variable::Labels => list(self.labels(level).into_iter().map(text)),
            Variable::Counters => {
                let unset = read.fields.iter().map(|name| (name.as_str(), 0));
                let set = self.marks.into_iter().flat_map(|marks| marks.counters(level));
                map(unset.chain(set).map(|(name, count)| (name, integer(count))))
            }
            Variable::Result => {
                let result = self.result.ok_or("there is no result yet")?;
                map([
                    ("text", text(if wants("text") { result.text() } else { "" })),
                    ("is_error", flag(result.is_error)),
                    ("structured", lenient(wants("structured"), result.structured())?),
                    ("size", integer(result.json.len() as i64)),
                ])
            }
            Variable::Now => integer(mcpool_store::internal::now_ms() / 1000),
        })
    }
}

/// A hint that is missing, or is no boolean, has the value that assumes the worst.
fn annotations(definition: &[u8]) -> Result<Boxed<'_>, String> {
    let raw = json::get(definition, "annotations").unwrap_or_default();
    let says = |hint: &str, value: &[u8]| json::get(raw, hint) == Some(value);
    let is_read_only = says("readOnlyHint", b"true");
    let hints = [
        ("readOnlyHint", is_read_only),
        ("destructiveHint", !is_read_only && !says("destructiveHint", b"false")),
        ("idempotentHint", says("idempotentHint", b"true")),
        ("openWorldHint", !says("openWorldHint", b"false")),
    ];
    let mut reader = Reader::lenient();
    let own = json::members(raw)
        .map(|(key, value)| Ok((json::text(key).unwrap_or_default(), reader.value(value, 1)?)));
    let own = own.collect::<Result<Vec<_>, String>>()?;
    Ok(map(own.into_iter().chain(hints.map(|(hint, value)| (hint.into(), flag(value))))))
}
