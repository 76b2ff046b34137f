//! Random schemas: valid schemas with a value that fits each, and arbitrary invalid schemas.

use fastrand::Rng;

use super::*;

const NAMES: [&str; 9] =
    ["a", "type", "properties", "$ref", "$filter", "_filter", "ids[]", "2nd", "definitions"];

pub struct SoundSchemas {
    rng: Rng,
    definitions: Schema,
}

impl SoundSchemas {
    /// A tool's schema, and arguments that it accepts.
    pub fn tool(seed: u64) -> (Value, Value) {
        let mut sound = Self { rng: Rng::with_seed(seed), definitions: Schema::new() };
        let (mut schema, value) = match sound.rng.u8(..6) {
            0 => sound.tagged_union(3),
            1 => sound.intersection(3),
            _ => sound.object(3),
        };
        if sound.rng.u8(..6) == 0 {
            schema = sound.define(schema);
        }
        schema["definitions"] = sound.definitions.into();
        (schema, value)
    }

    fn pick<T>(&mut self, mut choices: Vec<T>) -> T {
        choices.swap_remove(self.rng.usize(..choices.len()))
    }

    fn any(&mut self, depth: u8) -> (Value, Value) {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf() };
        match self.rng.u8(..12) {
            0 | 1 => self.object(depth),
            2 => self.tagged_union(depth),
            3 => self.intersection(depth),
            4 => {
                let (items, item) = self.any(depth);
                (json!({ "type": "array", "items": items, "maxItems": 5000 }), json!([item]))
            }
            5 => {
                let (schema, value) = self.any(depth);
                let value = self.pick(vec![value, Value::Null]);
                (json!({ "anyOf": [schema, { "type": "null" }], "description": "d" }), value)
            }
            6 => {
                let (schema, value) = self.any(depth);
                (self.define(schema), value)
            }
            7 => {
                let (values, value) = self.any(depth);
                (json!({ "type": "object", "additionalProperties": values }), json!({ "k": value }))
            }
            8 => {
                let own = json!({ "$ref": "#/definitions/tree" });
                let tree = json!({ "type": "object", "properties": { "next": own } });
                self.definitions.insert("tree".into(), tree);
                (own, (0..self.rng.u8(..5)).fold(json!({}), |next, _| json!({ "next": next })))
            }
            _ => self.leaf(),
        }
    }

    fn leaf(&mut self) -> (Value, Value) {
        let (schema, values) = self.pick(vec![
            (json!({ "type": "string", "pattern": "\\d", "format": "uri" }), json!(["a:1", "12"])),
            (json!({ "type": "integer", "exclusiveMinimum": 0 }), json!([9007199254740993_u64])),
            (json!({ "type": ["string", "number", "null"] }), json!(["1", 1.5, null])),
            (json!({ "type": "boolean", "default": true }), json!([false])),
            (json!({ "enum": ["a/b", "", 3, null] }), json!(["a/b", "", 3, null])),
            (json!({ "oneOf": [{ "const": 1 }, { "const": 2 }] }), json!([1, 2])),
            (json!({ "oneOf": [{ "enum": ["a/b"] }, { "enum": ["c/d"] }] }), json!(["c/d"])),
            (json!({ "type": "string", "not": { "enum": ["a/b"] } }), json!(["c"])),
            (json!({ "type": "array" }), json!([[], [1, { "x": "2" }]])),
            (json!({ "type": "array", "prefixItems": [{ "type": "string" }] }), json!([["a", 1]])),
            (json!({ "type": "object" }), json!([{}, { "x": [1] }])),
            (json!({ "type": "object", "required": ["x"] }), json!([{ "x": 1 }])),
            (json!({}), json!(["true", true, { "x": 1 }, null])),
            (json!(true), json!([7])),
        ]);
        (schema, self.pick(values.as_array().unwrap().clone()))
    }

    fn object(&mut self, depth: u8) -> (Value, Value) {
        let mut schema = json!({ "type": "object", "properties": {}, "required": [] });
        let mut value = json!({});
        for name in NAMES {
            if self.rng.u8(..4) == 0 {
                let (property, member) = self.any(depth);
                schema["properties"][name] = property;
                if self.rng.bool() {
                    value[name] = member;
                    if self.rng.bool() {
                        schema["required"].as_array_mut().unwrap().push(name.into());
                    }
                }
            }
        }
        (schema, value)
    }

    fn tagged_union(&mut self, depth: u8) -> (Value, Value) {
        let (branches, values): (Vec<_>, Vec<_>) = ["x", "y"]
            .into_iter()
            .map(|tag| {
                let (mut schema, mut value) = self.object(depth);
                // At the root the branches' properties are merged, so each branch has names of its
                // own.
                let own = |map: &Value| -> Value {
                    let members = map.as_object().unwrap().iter();
                    members.map(|(name, v)| (format!("{name}{tag}"), v.clone())).collect()
                };
                (schema["properties"], value) = (own(&schema["properties"]), own(&value));
                schema["properties"]["tag"] = json!({ "const": tag });
                (schema["required"], value["tag"]) = (json!(["tag"]), tag.into());
                (schema, value)
            })
            .unzip();
        (json!({ "oneOf": branches }), self.pick(values))
    }

    fn intersection(&mut self, depth: u8) -> (Value, Value) {
        let ((first, mut value), (extra, member)) = (self.object(depth), self.any(depth));
        value["extra"] = member;
        let second = json!({ "properties": { "extra": extra }, "required": ["extra"] });
        (json!({ "allOf": [self.define(first), second] }), value)
    }

    fn define(&mut self, schema: Value) -> Value {
        let name = format!("d{}", self.definitions.len());
        self.definitions.insert(name.clone(), schema);
        json!({ "$ref": format!("#/definitions/{name}") })
    }
}

pub fn nonsense(rng: &mut Rng, depth: u8) -> Value {
    const KEYS: &str = "type type properties properties properties items required enum const $ref \
        $defs definitions anyOf oneOf allOf not if then nullable additionalProperties prefixItems \
        patternProperties minimum exclusiveMinimum maxLength default description format a a $x";
    const WORDS: &str = "object object array string null int # #/$defs/a #/properties/a a a/b $x";
    let word = |rng: &mut Rng, list: &'static str| {
        rng.choice(list.split_whitespace().collect::<Vec<_>>()).unwrap()
    };
    match rng.u8(..if depth == 0 { 5 } else { 16 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i8(-1..3).into(),
        3 | 4 => word(rng, WORDS).into(),
        5..=7 => (0..rng.u8(..4)).map(|_| nonsense(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..6)).map(|_| (word(rng, KEYS), nonsense(rng, depth - 1))).collect(),
    }
}
