//! The regular expressions that model APIs refuse. One such `pattern` fails the whole request.

use serde_json::Value;

use super::keywords::subschemas;
use super::{Schema, SchemaDialect};

/// Whether the API takes this pattern.
///
/// OpenAI checks a pattern with Python's `re`, and then matches with an engine that cannot
/// backtrack, as the other APIs that enforce patterns do. So this allows what both have: no
/// look-around, backreference, named or atomic group, possessive quantifier or Unicode class.
pub(super) fn takes(dialect: SchemaDialect, pattern: &str) -> bool {
    if dialect == SchemaDialect::Anthropic {
        return true;
    }
    let (mut rest, mut in_class) = (pattern.as_bytes(), false);
    while let [first, tail @ ..] = rest {
        rest = match (first, tail) {
            (b'\\', [b'u' | b'x', b'{', ..]) => return false,
            (b'\\', [next, after @ ..]) => {
                if next.is_ascii_alphanumeric() && !b"dDsSwWbBfnrtvux".contains(next) {
                    return false;
                }
                after
            }
            // JavaScript's `[]` and `[^]` are whole classes, and elsewhere the start of one.
            (b'[', [b']', ..] | [b'^', b']', ..]) if !in_class => return false,
            (b'(', [b'?', kind, ..]) if !in_class && *kind != b':' => return false,
            (b'*' | b'+' | b'?' | b'}', [b'+', ..]) if !in_class => return false,
            _ => {
                in_class = *first == b'[' || (in_class && *first != b']');
                tail
            }
        };
    }
    !in_class && regex_syntax::ast::parse::Parser::new().parse(pattern).is_ok()
}

/// Moves the keywords with a pattern that the API refuses to `dropped`, with those whose meaning
/// depends on them.
pub(super) fn drop_refused(schema: &mut Schema, dialect: SchemaDialect, dropped: &mut Schema) {
    let groups: [&[&str]; 5] = [
        &["pattern"],
        &["patternProperties", "additionalProperties", "unevaluatedProperties"],
        &["not"],
        &["if", "then", "else"],
        &["contains", "minContains", "maxContains", "unevaluatedItems"],
    ];
    for group in groups {
        if schema.get(group[0]).is_some_and(|value| has_refused(group[0], value, dialect)) {
            dropped.extend(group.iter().filter_map(|keyword| schema.remove_entry(*keyword)));
        }
    }
}

/// Whether a keyword's value has a pattern that the API refuses, at any depth.
fn has_refused(keyword: &str, value: &Value, dialect: SchemaDialect) -> bool {
    let is_own = match (keyword, value) {
        ("pattern", Value::String(pattern)) => !takes(dialect, pattern),
        ("patternProperties", Value::Object(all)) => all.keys().any(|it| !takes(dialect, it)),
        _ => false,
    };
    let mut inner = subschemas(keyword, value).into_iter().filter_map(Value::as_object).flatten();
    is_own || inner.any(|(keyword, value)| has_refused(keyword, value, dialect))
}
