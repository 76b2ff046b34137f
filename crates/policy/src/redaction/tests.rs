use serde_json::{Value, json};

use super::*;
use crate::budget::Limits;
use crate::input::SubjectKind;

const CARD: &str = r"\b\d{4}([ -]?\d{4}){3}\b";

fn redaction(pattern: &str, replacement: &str) -> Arc<Redaction> {
    let patterns = vec![RedactPattern::new(pattern).unwrap()];
    Arc::new(Redaction { rule: "r".to_owned(), patterns, replacement: replacement.to_owned() })
}

fn redacted_text(pattern: &str, replacement: &str, text: &str) -> String {
    let raw = json::quote(text);
    let redacted = redact(&raw, &[&redaction(pattern, replacement)], None).unwrap();
    serde_json::from_slice(&redacted.unwrap_or(raw)).unwrap()
}

/// `value` as it is redacted in the structured content of a tool that gives it this schema.
fn redacted_value(pattern: &str, schema: Value, value: Value) -> Result<Value, String> {
    let defs = json!({"id": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": {"v": schema}, "$defs": defs});
    let definition = json!({"outputSchema": schema}).to_string();
    let tool = Subject::new(SubjectKind::Tool, "s", true, "t", Some(definition.as_bytes()));
    let raw = json!({"structuredContent": {"v": value}}).to_string().into_bytes();
    let redacted = redact(&raw, &[&redaction(pattern, "X")], Some(&tool))?.unwrap_or(raw);
    Ok(serde_json::from_slice::<Value>(&redacted).unwrap()["structuredContent"]["v"].take())
}

#[test]
fn json_in_a_text_is_redacted_at_any_depth_of_encoding_and_stays_json() {
    let wrap = |text: String| json!({"body": text, "n": 1}).to_string();
    let (mut text, mut expected) =
        ("card:\n4111 1111 1111 1111".to_owned(), "card:\n<\"gone\">".to_owned());
    for _ in 0..5 {
        (text, expected) = (wrap(text), wrap(expected));
        assert_eq!(redacted_text(CARD, "<\"gone\">", &text), expected);
    }
}

#[test]
fn no_way_to_write_a_text_hides_a_match() {
    for (pattern, text, expected) in [
        (CARD, "卡号4111111111111111。", "卡号X。"),
        (CARD, "４１１１４１１１４１１１４１１１", "X"),
        (CARD, r#"{"a": "\u5361\u53f74111111111111111"}"#, r#"{"a": "\u5361\u53f7X"}"#),
        (CARD, r#"{"a": "\u00341111111\u00311111111"}"#, r#"{"a": "X"}"#),
        (CARD, r#"{"a": [-4111111111111111.5, 1.10]}"#, r#"{"a": ["X", 1.10]}"#),
        (CARD, r#"Got {"a": "x\t4111111111111111 and was cut"#, r#"Got {"a": "x\tX and was cut"#),
        (CARD, r"{'a': 'x\n4111111111111111'}", r"{'a': 'x\nX'}"),
        (r"^\d{9}$", r#"{"a": "123456789", "b": 123456789}"#, r#"{"a": "X", "b": "X"}"#),
        ("a/b", r#"["a\/b"]"#, r#"["X"]"#),
        (CARD, r"C:\new\41111111111111112", r"C:\new\41111111111111112"),
    ] {
        assert_eq!(redacted_text(pattern, "X", text), expected, "{text}");
    }
}

#[test]
fn a_redacted_value_fits_the_output_schema_or_the_result_is_withheld() {
    let nullable = json!({"anyOf": [{"type": "integer"}, {"type": "null"}]});
    let list = json!({"type": "array", "items": {"$ref": "#/$defs/id"}});
    let unique = json!({"type": "array", "uniqueItems": true});
    let email = json!({"type": "string", "format": "email"});
    let numbered = |name| json!({"type": "object", "properties": {"n": {"type": name}}});
    let accounts = json!({"anyOf": [numbered("integer"), numbered("string")]});
    for (schema, value, expected) in [
        (json!({"type": "integer"}), json!(1234), Some(json!(0))),
        (accounts, json!({"n": 1234}), Some(json!({"n": 0}))),
        (json!({"anyOf": [{"not": {}}, {"type": "number"}]}), json!(1234), Some(json!(0))),
        (json!({"type": "number"}), json!(1234.5), Some(json!(0))),
        (nullable, json!(1234), Some(Value::Null)),
        (list, json!([7, 1234]), Some(json!([7, 0]))),
        (json!({"type": ["string", "integer"]}), json!(1234), Some(json!("X"))),
        (json!({}), json!(1234), Some(json!("X"))),
        (json!({"type": "string"}), json!("a 1234"), Some(json!("a X"))),
        (email, json!("1234@a.example"), Some(json!("redacted@redacted.invalid"))),
        (
            json!({"required": ["1234"]}),
            json!({"1234": 1, "5678": 2}),
            Some(json!({"1234": 1, "X": 2})),
        ),
        (json!({"type": "integer", "minimum": 1}), json!(1234), None),
        (json!({"type": "string", "pattern": r"^\d+$"}), json!("1234"), None),
        (json!({"enum": ["1234"]}), json!("1234"), None),
        (unique, json!(["1234", "5678"]), None),
    ] {
        assert_eq!(redacted_value(r"\d{4}", schema.clone(), value).ok(), expected, "{schema}");
    }
}

#[test]
fn a_redaction_that_needs_too_much_memory_fails() {
    let (raw, redaction) = (json::quote(&"1".repeat(2000)), redaction("1", &"x".repeat(100_000)));
    let (outcome, _) = budget::within(&Limits::FULL, || redact(&raw, &[&redaction], None));
    assert!(outcome.is_err_and(|error| error.contains("128 MiB")));
}
