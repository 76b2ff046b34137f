//! The interop suite `odd_tools` checks generated items against the official clients.

use serde_json::{Value, json};

use super::*;

fn repaired(shape: ItemShape, item: &str, era: Era) -> Option<Value> {
    let item = RepairedItem::of(shape, "key", &Bytes::copy_from_slice(item.as_bytes()))?;
    Some(serde_json::from_slice(item.for_era(era)).unwrap())
}

/// What a legacy client gets of an output schema with these members.
fn output(members: Value) -> Value {
    let schema = mcpool_testkit::merged(json!({"type": "object"}), members);
    let tool = json!({"name": "t", "outputSchema": schema});
    repaired(ItemShape::Tool, &tool.to_string(), Era::Legacy).unwrap_or(tool)["outputSchema"].take()
}

#[test]
fn a_sound_item_is_left_alone() {
    let tool = r##"{ "name": "t", "x": null, "description": "\ud83d\ude00 \\ud83d",
        "inputSchema": {"type": "object", "properties": {"a": {"required": true}}},
        "outputSchema": {"type": "object", "$id": "urn:t", "properties": {
            "id": {"type": ["string", "null"], "pattern": "^(?!\\.)\\p{L}+$", "maximum": 1.0},
            "next": {"oneOf": [{"$ref": "#"}, {"$ref": "#/$defs/a~1b"}, {"$ref": "#x"}]}},
            "$defs": {"a/b": {"$anchor": "x", "default": {"$ref": 7}}}}}"##;
    assert_eq!(repaired(ItemShape::Tool, tool, Era::Legacy), None);
}

#[test]
fn only_the_odd_members_change() {
    let tool = r#"{"name":"t","description":"cut \ud83d","_meta":[],
        "annotations":{"title":null,"readOnlyHint":true},"icons":[{"src":"a","sizes":"48x48"},{}],
        "inputSchema":{"type":"object","required":true,"properties":{"a":true,"b":false,"c":"x"}}}"#;
    let expected = json!({"name": "t", "description": "cut \u{fffd}",
        "annotations": {"readOnlyHint": true}, "icons": [{"src": "a", "sizes": ["48x48"]}],
        "inputSchema": {"type": "object", "properties": {"a": {}, "b": {"not": {}}, "c": {}}}});
    assert_eq!(repaired(ItemShape::Tool, tool, Era::Legacy), Some(expected));
    let modern = repaired(ItemShape::Tool, tool, Era::Modern).unwrap();
    assert_eq!(modern["inputSchema"]["properties"], json!({"a": true, "b": false, "c": {}}));

    let resource =
        r#"{"uri":"key","annotations":{"priority":5,"lastModified":"2026-02-29T10:00:00Z"}}"#;
    let expected = json!({"uri": "key", "name": "key", "annotations": {}});
    assert_eq!(repaired(ItemShape::Resource, resource, Era::Modern), Some(expected));
}

#[test]
fn a_keyword_that_ajv_refuses_is_dropped() {
    for odd in [
        json!({"$ref": "#/$defs/gone"}),
        json!({"$ref": "#/properties/a"}),
        json!({"$ref": "other.json"}),
        json!({"pattern": "(?P<name>a)"}),
        json!({"pattern": "^\\_$"}),
        json!({"pattern": "(".repeat(2000)}),
        json!({"required": true}),
        json!({"type": "int", "nullable": true}),
        json!({"exclusiveMinimum": true}),
        json!({"enum": []}),
        json!({"id": "a"}),
    ] {
        let odd = mcpool_testkit::merged(odd, json!({"title": "kept"}));
        let schema = output(json!({"properties": {"a": odd}}));
        assert_eq!(schema["properties"]["a"], json!({"title": "kept"}), "{odd}");
    }
}

#[test]
fn a_schema_goes_whole_if_a_repair_would_refuse_valid_results() {
    for odd in [
        json!({"not": {"pattern": "(?i)a"}}),
        json!({"$defs": {"$id": {}}}),
        json!({"oneOf": [{"$ref": "#/gone"}, {"required": ["a"]}]}),
        json!({"patternProperties": {"\\A": {}}, "additionalProperties": false}),
        json!({"properties": {"a": {"$ref": "#/components/a"}}, "components": {"a": {"id": 1}}}),
    ] {
        assert_eq!(output(odd.clone()), Value::Null, "{odd}");
    }
}
