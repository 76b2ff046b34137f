use super::*;

/// The repaired form of a required property.
fn property(schema: Value, dialect: SchemaDialect) -> Value {
    let tool = json!({ "properties": { "p": schema }, "required": ["p"] });
    repair(&tool, dialect).unwrap().schema["properties"]["p"].take()
}

#[test]
fn a_sound_schema_is_left_alone_where_json_schema_is_taken() {
    let schema = json!({
        "type": "object",
        "properties": {
            "type": { "$ref": "#/$defs/Kind" },
            "definitions": { "anyOf": [{ "type": "string" }, { "type": "null" }], "default": null },
            "pattern": { "type": "string", "default": { "$ref": "data" }, "x-mcp-header": "P" },
        },
        "additionalProperties": false,
        "$defs": { "Kind": { "oneOf": [{ "type": "string" }, { "type": "integer" }] } },
    });
    for dialect in [
        SchemaDialect::OpenAi,
        SchemaDialect::Anthropic,
        SchemaDialect::Xai,
        SchemaDialect::Fireworks,
    ] {
        assert_eq!(repair(&schema, dialect).unwrap().schema, schema);
    }
}

#[test]
fn older_and_sloppy_forms_are_translated() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {
            "a": { "type": "int", "minimum": 0, "exclusiveMinimum": true, "required": true },
            "b": { "type": "array", "items": ["string"] },
            "c": { "$ref": "#/definitions/A%20B" },
            "d": { "$ref": "https://example.com/s.json", "description": "far\u{e0041}" },
            "e": { "type": "string", "nullable": true },
            "f": { "anyOf": [{ "const": "x" }, { "const": "y" }] },
        },
        "definitions": { "A B": "object", "unused": {} },
    });
    let expected = json!({
        "type": "object",
        "properties": {
            "a": { "type": "integer", "exclusiveMinimum": 0 },
            "b": { "type": "array", "prefixItems": [{ "type": "string" }], "items": {} },
            "c": { "$ref": "#/$defs/A_B" },
            "d": { "description": "far" },
            "e": { "type": ["string", "null"] },
            "f": { "type": "string", "enum": ["x", "y"] },
        },
        "required": ["a"],
        "$defs": { "A_B": { "type": "object", "properties": {} } },
    });
    assert_eq!(repair(&schema, SchemaDialect::Anthropic).unwrap().schema, expected);
}

#[test]
fn a_union_at_the_root_becomes_one_object() {
    let branch = |name: &str| {
        json!({ "properties": { "id": { "type": "string" }, name: { "type": "integer" } },
                "required": ["id", name] })
    };
    let schema =
        repair(&json!({ "oneOf": [branch("a"), branch("b")] }), SchemaDialect::OpenAi).unwrap();
    let expected = json!({
        "type": "object",
        "description": r#"Also: {"anyOf":[{"required":["id","a"]},{"required":["id","b"]}]}"#,
        "properties": {
            "a": { "type": "integer" }, "b": { "type": "integer" }, "id": { "type": "string" },
        },
        "required": ["id"],
    });
    assert_eq!(schema.schema, expected);
}

#[test]
fn each_dialect_loses_what_it_refuses() {
    assert_eq!(
        property(json!({ "enum": ["a/b"] }), SchemaDialect::Xai),
        json!({ "type": "string", "description": r#"Also: {"enum":["a/b"]}"# })
    );
    assert_eq!(
        property(json!({ "$ref": "#", "default": {} }), SchemaDialect::Fireworks),
        json!({ "$ref": "#/$defs/root" })
    );
    assert_eq!(
        property(
            json!({ "type": "string", "maxLength": 5000, "minLength": 1 }),
            SchemaDialect::LlamaCpp
        ),
        json!({ "type": "string", "minLength": 1, "description": r#"Also: {"maxLength":5000}"# })
    );
    assert_eq!(
        property(
            json!({ "type": ["integer", "null"], "enum": [1, null] }),
            SchemaDialect::GeminiOpenApi
        ),
        json!({ "type": "integer", "nullable": true, "description": r#"Also: {"enum":[1]}"# })
    );
    assert_eq!(
        property(json!({ "const": "x", "examples": ["x"] }), SchemaDialect::Gemini),
        json!({ "type": "string", "enum": ["x"] })
    );
}

#[test]
fn moonshot_says_null_by_leaving_out() {
    let schema = json!({ "properties": { "p": { "enum": ["a", null] } }, "required": ["p"] });
    let repaired = repair(&schema, SchemaDialect::Moonshot).unwrap();
    assert_eq!(repaired.schema["properties"]["p"], json!({ "type": "string", "enum": ["a"] }));
    assert_eq!(repaired.schema["required"], json!([]));
    assert_eq!(undone(&repaired, json!({})), json!({ "p": null }));
    assert_eq!(undone(&repaired, json!({ "p": "a" })), json!({ "p": "a" }));
}

#[test]
fn strict_mode_never_sends_a_null_that_might_clear_something() {
    let mut schema = json!({ "properties": { "assignee": { "type": ["string", "null"] } } });
    assert!(!repair(&schema, SchemaDialect::OpenAiStrict).unwrap().strict);

    schema["properties"]["assignee"]["default"] = Value::Null;
    let repaired = repair(&schema, SchemaDialect::OpenAiStrict).unwrap();
    assert!(repaired.strict && repaired.schema["required"] == json!(["assignee"]));
    assert_eq!(undone(&repaired, json!({ "assignee": null })), json!({}));
}

#[test]
fn renamed_keys_do_not_collide() {
    let schema = json!({ "properties": { "$a": {}, "_a": {}, "@a": {} } });
    let repaired = repair(&schema, SchemaDialect::Anthropic).unwrap();
    let sent = json!({ "_a": 1, "_a_0": 2, "_a_1": 3 });
    assert_eq!(repaired.schema["properties"], json!({ "_a": {}, "_a_0": {}, "_a_1": {} }));
    assert_eq!(undone(&repaired, sent), json!({ "_a": 1, "$a": 2, "@a": 3 }));
}

#[test]
fn what_is_beyond_repair_is_refused_with_a_reason() {
    let deep = (0..60).fold(json!({}), |items, _| json!({ "items": items }));
    let wide: Value = (0..30_000).map(|n| (n.to_string(), json!({}))).collect();
    for (schema, reason) in [
        (json!({ "type": "string" }), UnrepairableSchema::NotAnObject),
        (json!([1]), UnrepairableSchema::NotAnObject),
        (json!({ "allOf": [{ "$ref": "#" }] }), UnrepairableSchema::Circular),
        (deep, UnrepairableSchema::TooDeep),
        (json!({ "properties": wide }), UnrepairableSchema::TooLarge),
    ] {
        assert_eq!(repair(&schema, SchemaDialect::OpenAi).unwrap_err(), reason);
    }
    let empty = json!({ "type": "object", "properties": {} });
    assert_eq!(repair(&Value::Null, SchemaDialect::OpenAi).unwrap().schema, empty);
}

#[cfg(feature = "validate")]
#[test]
fn errors_name_the_location_but_not_the_value() {
    let schema = json!({ "properties": { "n": { "type": "integer" } }, "required": ["path"] });
    let mut errors = SchemaValidator::new(&schema).errors(&json!({ "n": "private" }));
    errors.sort();
    assert_eq!(
        errors,
        [r#"`n` is not of type "integer""#, r#"in the arguments: "path" is a required property"#]
    );
}

/// Validators built on the `regex` crate, or on plain division, get these wrong.
#[cfg(feature = "validate")]
#[test]
fn look_around_patterns_and_decimal_multiples_are_checked() {
    let validator = SchemaValidator::new(&json!({ "properties": {
        "name": { "pattern": "^(?!-)[a-z-]+$" },
        "price": { "multipleOf": 0.01 },
    } }));
    assert_eq!(validator.errors(&json!({ "name": "a-b", "price": 19.99 })), [""; 0]);
    assert_eq!(validator.errors(&json!({ "name": "-a", "price": 19.995 })).len(), 2);
}

#[test]
fn only_patterns_that_every_engine_has_are_sent_to_openai() {
    let is_sent = |pattern: &str, dialect| {
        property(json!({ "type": "string", "pattern": pattern }), dialect).get("pattern").is_some()
    };
    for plain in [r"^(?:\d{1,3}\.)+\w*?$", r"[(?=*+]", r"\(?=\\", r"[^\]]\/"] {
        assert!(is_sent(plain, SchemaDialect::OpenAi), "{plain}");
    }
    for refused in ["a(?=b)", "(?<!a)b", r"(a)\1", "(?<n>a)", r"\p{L}", "a++", "[^]", "(a", r"\0"] {
        assert!(!is_sent(refused, SchemaDialect::OpenAi), "{refused}");
        assert!(!is_sent(refused, SchemaDialect::OpenAiStrict), "{refused}");
    }
    assert!(is_sent("a(?=b)", SchemaDialect::Anthropic));
    let negated = json!({ "type": "string", "not": { "pattern": "(?=a)" } });
    assert!(property(negated, SchemaDialect::OpenAi).get("not").is_none());
}
