//! The types that the official SDKs demand of a listed item's members. An optional member of another
//! type is dropped, and so is an element of a list. Unknown members are left alone.

use std::borrow::Cow;

use mcpool_wire::{Era, json};

use self::Shape::*;
use super::{
    ItemShape, is_flag, is_list, is_text, map_elements, map_members, number, output_schema,
};

pub(super) type Members = &'static [(&'static str, Shape)];

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    Flag,
    Count,
    /// A number from 0 to 1.
    Fraction,
    DateTime,
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    /// An object with these members, of which those in the second list are required.
    Object(Members, &'static [&'static str]),
    /// The `properties` at a schema's root.
    Properties,
    OutputSchema,
}

/// Servers in PHP write an empty object as `[]`, and those in Go, C# and Python write `null` for
/// what is absent.
const META: (&str, Shape) = ("_meta", Object(&[], &[]));
const ICON: Shape = Object(
    &[
        ("src", Text),
        ("mimeType", Text),
        // One draft of the specification had a string here.
        ("sizes", List(&Text)),
        ("theme", OneOf(&["light", "dark"])),
    ],
    &["src"],
);
/// Servers that follow JSON Schema's third draft write `required: true`.
const SCHEMA_ROOT: Shape = Object(
    &[
        ("$schema", Text),
        ("type", OneOf(&["object"])),
        ("properties", Properties),
        ("required", List(&Text)),
    ],
    &["type"],
);
const TOOL_HINTS: Members = &[
    ("title", Text),
    ("readOnlyHint", Flag),
    ("destructiveHint", Flag),
    ("idempotentHint", Flag),
    ("openWorldHint", Flag),
];
const EXECUTION: Members = &[("taskSupport", OneOf(&["required", "optional", "forbidden"]))];
const TOOL: Members = &[
    ("name", Text),
    ("title", Text),
    ("description", Text),
    ("icons", List(&ICON)),
    ("inputSchema", SCHEMA_ROOT),
    ("outputSchema", OutputSchema),
    ("annotations", Object(TOOL_HINTS, &[])),
    ("execution", Object(EXECUTION, &[])),
    META,
];
const ARGUMENT: Shape = Object(
    &[("name", Text), ("title", Text), ("description", Text), ("required", Flag)],
    &["name"],
);
const PROMPT: Members = &[
    ("name", Text),
    ("title", Text),
    ("description", Text),
    ("icons", List(&ICON)),
    ("arguments", List(&ARGUMENT)),
    META,
];
const RESOURCE_HINTS: Members = &[
    ("audience", List(&OneOf(&["user", "assistant"]))),
    ("priority", Fraction),
    // Python's `isoformat` leaves the offset out.
    ("lastModified", DateTime),
];
const RESOURCE: Members = &[
    ("uri", Text),
    ("uriTemplate", Text),
    ("name", Text),
    ("title", Text),
    ("description", Text),
    ("icons", List(&ICON)),
    ("mimeType", Text),
    ("size", Count),
    ("annotations", Object(RESOURCE_HINTS, &[])),
    META,
];

pub(super) fn of(item: ItemShape) -> Members {
    match item {
        ItemShape::Tool => TOOL,
        ItemShape::Prompt => PROMPT,
        ItemShape::Resource => RESOURCE,
    }
}

impl Shape {
    /// The value in this shape: borrowed if it has the shape, and `None` if it cannot be given it.
    pub fn conform(self, raw: &[u8], era: Era) -> Option<Cow<'_, [u8]>> {
        let is_sound = match self {
            Text => is_text(raw),
            Flag => is_flag(raw),
            Count => number(raw).is_some_and(|number| number.fract() == 0.0),
            Fraction => number(raw).is_some_and(|number| (0.0..=1.0).contains(&number)),
            DateTime => json::text(raw).is_some_and(|text| is_date_time(&text)),
            OneOf(names) => names.iter().any(|name| json::is_text(raw, name)),
            List(element) if is_list(raw) => {
                return Some(map_elements(raw, |it| element.conform(it, era)));
            }
            List(element) => return Some(json::array([element.conform(raw, era)?]).into()),
            Object(members, required) if json::is_object(raw) => {
                let object =
                    map_members(raw, |name, value| match members.iter().find(|it| it.0 == name) {
                        Some((_, shape)) => shape.conform(value, era),
                        None => Some(value.into()),
                    });
                return required
                    .iter()
                    .all(|it| json::get(&object, it).is_some())
                    .then_some(object);
            }
            Properties if json::is_object(raw) => {
                return Some(map_members(raw, |_, schema| Some(property(schema, era))));
            }
            Properties => return Some(b"{}".to_vec().into()),
            OutputSchema => return output(raw, era),
            Object(..) => false,
        };
        is_sound.then_some(raw.into())
    }
}

/// A property's schema. Go and C# write `true` for any type, which the legacy era does not allow.
fn property(schema: &[u8], era: Era) -> Cow<'_, [u8]> {
    match schema {
        [b'{', ..] => schema.into(),
        b"true" | b"false" if era == Era::Modern => schema.into(),
        b"false" => br#"{"not":{}}"#.to_vec().into(),
        _ => b"{}".to_vec().into(),
    }
}

/// An output schema. The legacy era has only those of objects.
fn output(raw: &[u8], era: Era) -> Option<Cow<'_, [u8]>> {
    let schema = match era {
        Era::Legacy => SCHEMA_ROOT.conform(raw, era)?,
        Era::Modern => Object(&[("$schema", Text)], &[]).conform(raw, era)?,
    };
    let repaired = match output_schema::compilable(&schema)? {
        Cow::Owned(repaired) => Some(repaired),
        Cow::Borrowed(_) => None,
    };
    Some(repaired.map_or(schema, Cow::Owned))
}

/// Whether the text is a date and time of RFC 3339, as the TypeScript SDK reads it.
fn is_date_time(text: &str) -> bool {
    static FORM: std::sync::LazyLock<Option<regex::Regex>> = std::sync::LazyLock::new(|| {
        let time = "([01][0-9]|2[0-3]):[0-5][0-9]";
        let form = format!(
            r"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}T{time}:[0-5][0-9](\.[0-9]+)?(Z|[+-]{time})$"
        );
        regex::Regex::new(&form).ok()
    });
    if !FORM.as_ref().is_some_and(|form| form.is_match(text)) {
        return false;
    }
    let [year, month, day] = [0..4, 5..7, 8..10].map(|at| text[at].parse::<u32>().unwrap_or(0));
    let days = match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    (1..=days).contains(&day)
}
