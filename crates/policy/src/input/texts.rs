//! Walks the text in a server's JSON, for rules to read it and to redact it.

use std::borrow::Cow;

use mcpool_wire::json::{self, Object};

/// The members that hold the protocol's own keywords or handles. Changing one breaks the reply.
#[rustfmt::skip]
const PROTOCOL_MEMBERS: &[&str] = &[
    "type", "mimeType", "blob", "role", "audience", "resultType", "requestState", "cacheScope",
    "taskId", "status", "createdAt", "lastUpdatedAt", "method", "mode", "level", "progressToken",
];

/// Calls `replace` on each text in `raw`, and returns the JSON with the replacements, or `None` if
/// there are none. Whatever is not replaced keeps its exact bytes.
///
/// The texts are the string values and, inside the server's own data (`is_data`), the keys and
/// numbers too. The second argument of `replace` says whether the text is a string value.
pub(crate) fn replace_texts(
    raw: &[u8],
    is_data: bool,
    replace: &mut impl FnMut(&str, bool) -> Option<String>,
) -> Option<Vec<u8>> {
    match raw.first()? {
        b'"' => replace(&json::text(raw)?, true).map(|text| json::quote(&text)),
        b'-' | b'0'..=b'9' if is_data => {
            replace(str::from_utf8(raw).ok()?, false).map(|text| json::quote(&text))
        }
        b'[' => {
            let mut changes = Vec::new();
            for (at, item) in json::elements(raw).enumerate() {
                changes.extend(replace_texts(item, is_data, replace).map(|new| (at, new)));
            }
            let mut changes = (!changes.is_empty()).then(|| changes.into_iter().peekable())?;
            Some(json::array(json::elements(raw).enumerate().map(|(at, item)| {
                changes
                    .next_if(|(changed, _)| *changed == at)
                    .map_or(Cow::Borrowed(item), |(_, new)| new.into())
            })))
        }
        b'{' => replace_in_members(raw, is_data, replace),
        _ => None,
    }
}

fn replace_in_members(
    raw: &[u8],
    is_data: bool,
    replace: &mut impl FnMut(&str, bool) -> Option<String>,
) -> Option<Vec<u8>> {
    let mut copy: Option<Object> = None;
    for (at, (key, value)) in json::members(raw).enumerate() {
        let name = json::text(key).unwrap_or_default();
        let is_binary = || name == "data" && json::get(raw, "mimeType").is_some();
        let is_protocol = name.starts_with("io.modelcontextprotocol/")
            || (!is_data && (PROTOCOL_MEMBERS.contains(&&*name) || is_binary()));
        let holds_data = is_data || ["structuredContent", "data", "_meta"].contains(&&*name);
        let new_key = if is_data && !is_protocol {
            replace(&name, false).map(|it| json::quote(&it))
        } else {
            None
        };
        let new_value = if is_protocol { None } else { replace_texts(value, holds_data, replace) };
        if copy.is_none() && (new_key.is_some() || new_value.is_some()) {
            copy = Some(
                json::members(raw)
                    .take(at)
                    .fold(Object::new(), |copy, (key, value)| copy.member(key, value)),
            );
        }
        copy = copy.map(|copy| {
            copy.member(new_key.as_deref().unwrap_or(key), new_value.as_deref().unwrap_or(value))
        });
    }
    copy.map(Object::finish)
}
