use super::generate::{SoundSchemas, nonsense};
use super::undo::Absence;
use super::*;

fn accepts(schema: &Value, value: &Value) -> bool {
    // Normalizing translates Gemini's `nullable`.
    let schema = normalize::normalize(schema).unwrap().schema.into();
    jsonschema::draft202012::is_valid(&schema, value)
}

/// What a model would send to mean `value`, for each way to read the unions in it.
fn express(undo: &Undo, value: &Value) -> Vec<Value> {
    match (undo, value) {
        (Undo::JsonText, _) => vec![value.to_string().into()],
        (Undo::Union(branches), _) => branches.iter().flat_map(|b| express(b, value)).collect(),
        (Undo::Array(items), Value::Array(list)) => match list.as_slice() {
            [only] => express(items, only).into_iter().map(|item| json!([item])).collect(),
            _ => vec![list.iter().map(|item| express(items, item).remove(0)).collect()],
        },
        (Undo::Object { fields, others }, Value::Object(members)) => {
            let nulls = fields.iter().filter(|(_, field)| field.absence == Absence::SentAsNull);
            let mut ways: Vec<Value> = vec![nulls.map(|(name, _)| (name, Value::Null)).collect()];
            for (name, member) in members {
                let (name, undo) = match fields.iter().find(|(_, field)| field.original == *name) {
                    Some((name, field)) => (name, &field.undo),
                    None => (name, &**others),
                };
                let with = |(mut way, member): (Value, Value)| {
                    way[name] = member;
                    way
                };
                let members = express(undo, member);
                let pairs =
                    ways.iter().flat_map(|w| members.iter().map(|m| (w.clone(), m.clone())));
                ways = pairs.map(with).collect();
                ways.dedup();
            }
            ways
        }
        _ => vec![value.clone()],
    }
}

#[test]
fn valid_arguments_stay_expressible() {
    let (mut changed, mut strict) = (0, 0);
    for seed in 0..300 {
        let (schema, arguments) = SoundSchemas::tool(seed);
        assert!(jsonschema::draft202012::is_valid(&schema, &arguments), "seed {seed}");
        assert_eq!(SchemaValidator::new(&schema).errors(&arguments), [""; 0], "seed {seed}");
        for dialect in DIALECTS {
            if dialect == SchemaDialect::Moonshot && arguments.to_string().contains("null") {
                continue;
            }
            let repaired = repair(&schema, dialect).unwrap();
            let ways = express(repaired.undo.as_ref().unwrap_or(&Undo::Keep), &arguments);
            let sent = ways.into_iter().find(|sent| {
                undone(&repaired, sent.clone()) == arguments && accepts(&repaired.schema, sent)
            });
            let Some(sent) = sent else {
                panic!("seed {seed}, {dialect:?}: {arguments}\n{schema}\n{}", repaired.schema)
            };
            changed += usize::from(sent != arguments);
            strict += usize::from(repaired.strict);
        }
    }
    assert!(changed > 100 && strict > 20, "the generator is too tame: {changed}, {strict}");
}

#[test]
fn repair_gives_a_valid_schema_that_needs_no_more_repair() {
    let sound = (0..300).map(|seed| SoundSchemas::tool(seed).0);
    let junk = (0..1500).map(|seed| {
        let junk = nonsense(&mut fastrand::Rng::with_seed(seed), 5);
        if seed % 2 == 0 { junk } else { json!({ "properties": { "a": junk } }) }
    });
    for schema in sound.chain(junk) {
        SchemaValidator::new(&schema).errors(&json!({ "a": [{ "a": 1 }] }));
        for dialect in DIALECTS {
            let Ok(once) = repair(&schema, dialect) else { continue };
            let context = format!("{dialect:?}\n{schema}\n{}", once.schema);
            assert!(jsonschema::draft202012::meta::is_valid(&once.schema), "{context}");
            assert!(once.schema["type"] == "object" && once.schema["properties"].is_object());
            let dialect = match dialect {
                SchemaDialect::OpenAiStrict if !once.strict => SchemaDialect::OpenAi,
                other => other,
            };
            let twice = repair(&once.schema, dialect).unwrap();
            assert!(twice.schema == once.schema, "{context}\n{}", twice.schema);
        }
    }
}

#[test]
fn references_cannot_blow_a_schema_up() {
    type Level = fn(Value) -> Value;
    let levels: [Level; 3] = [
        |next| json!({ "type": "object", "properties": { "a": next, "b": next, "c": next } }),
        |next| json!({ "allOf": [next, next, next] }),
        |next| json!({ "type": "object", "anyOf": [next, next, next] }),
    ];
    for level in levels {
        let to = |n: usize| json!({ "$ref": format!("#/$defs/{n}") });
        let mut definitions: Value = (0..30).map(|n| (n.to_string(), level(to(n + 1)))).collect();
        definitions["30"] = json!({ "type": "string" });
        let schema = json!({ "properties": { "x": to(0) }, "$defs": definitions });
        assert!(SchemaValidator::new(&schema).errors(&json!({ "x": {} })).is_empty());
        for dialect in DIALECTS {
            let size = repair(&schema, dialect).unwrap().schema.to_string().len();
            assert!(size < 200_000, "{dialect:?}: {size}");
        }
    }
}

/// A schema whose root refers to the first of `count` definitions. The last ones sort first.
fn chain(count: usize, level: impl Fn(Value) -> Value) -> Value {
    let name = |n: usize| (99_999 - n).to_string();
    let to = |n: usize| json!({ "$ref": format!("#/$defs/{}", name(n)) });
    let mut definitions: Value = (0..count).map(|n| (name(n), level(to(n + 1)))).collect();
    definitions[name(count)] = json!({ "properties": { "a": { "type": "string" } } });
    json!({ "allOf": [to(0)], "$defs": definitions })
}

#[test]
fn references_that_multiply_at_the_root_take_little_work() {
    let (schema, mut work) =
        (chain(30, |next| json!({ "allOf": [next, next, next] })), Work::new(20_000));
    let repaired = repair_within(&schema, SchemaDialect::Gemini, &mut work).unwrap();
    assert_eq!(repaired.schema["properties"]["a"]["type"], "string");
}

#[test]
fn hostile_schemas_are_refused_within_the_stack_and_the_budget() {
    use UnrepairableSchema::*;
    let parts =
        |part: fn(usize) -> Value| json!({ "allOf": Value::from_iter((0..6000).map(part)) });
    let conflicting = parts(|n| json!({ "properties": { "a": { "minimum": n } } }));
    for (schema, reason) in [
        (chain(9000, |next| next), TooDeep),
        (json!({ "properties": { "p": conflicting } }), TooCostly),
        (conflicting, TooCostly),
        (parts(|n| json!({ "required": [n.to_string()] })), TooCostly),
        (json!({ "properties": { "p": { "enum": Value::from_iter(0..200_000) } } }), TooLong),
    ] {
        assert_eq!(repair(&schema, SchemaDialect::Gemini).unwrap_err(), reason);
    }
    let nested = chain(5000, |next| json!({ "properties": { "a": next } }));
    assert_eq!(SchemaValidator::new(&nested).errors(&json!({})), [""; 0]);
}

#[cfg(feature = "validate")]
#[test]
fn a_value_that_is_too_costly_to_validate_is_left_to_the_server() {
    let branch = json!({ "properties": { "a": { "$ref": "#" } } });
    let validator =
        SchemaValidator::new(&json!({ "type": "object", "allOf": [branch, branch, branch] }));
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({ "a": inner }));
    assert!(!validator.errors(&nested(2)).is_empty());
    assert!(validator.errors(&nested(30)).is_empty());
}

#[test]
fn arguments_with_too_many_values_are_not_converted() {
    let text = |value: Value| value.to_string().into_bytes();
    assert!(Undo::Keep.apply_to_text(text(json!({ "a": "\",".repeat(300_000) }))).is_ok());
    assert!(Undo::Keep.apply_to_text(text(json!({ "a": vec![1; 300_000] }))).is_err());
}
