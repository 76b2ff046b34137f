//! Writes a tool as a TypeScript signature, which models read well and which is shorter than its
//! JSON Schema.

use serde_json::Value;

/// How deep types are spelt out. What lies deeper is `unknown`.
const MAX_DEPTH: usize = 12;
/// How many schemas are visited for one type, since references can multiply them.
const MAX_VISITS: usize = 2000;
/// How much of a field's description is kept.
const COMMENT_BYTES: usize = 300;
/// How many values of one `enum` are named.
const MAX_CHOICES: usize = 100;

/// The signature of `tools.NAME`, under its description. `output` is null if the tool declares none.
pub fn signature(name: &str, description: &str, input: &Value, output: &Value) -> String {
    let type_of = |root| Writer { root, path: Vec::new(), visits: 0 }.type_of(root, 0);
    let member =
        if is_identifier(name) { format!(".{name}") } else { format!("[{}]", Value::from(name)) };
    let (description, input, output) = (comment(description), type_of(input), type_of(output));
    format!("{description}\ntools{member}(input: {input}): Promise<{output}>")
}

/// Writes the types within one schema.
struct Writer<'a> {
    root: &'a Value,
    /// The references that are being followed.
    path: Vec<&'a str>,
    visits: usize,
}

impl<'a> Writer<'a> {
    fn type_of(&mut self, schema: &'a Value, depth: usize) -> String {
        self.visits += 1;
        if depth > MAX_DEPTH || self.visits > MAX_VISITS {
            return "unknown".to_owned();
        }
        let list = |keyword| schema[keyword].as_array().map_or(&[][..], Vec::as_slice);
        if let Some(value) = schema.get("const") {
            return value.to_string();
        } else if (1..=MAX_CHOICES).contains(&list("enum").len()) {
            return union(list("enum").iter().map(Value::to_string).collect());
        }
        let mut parts = vec![self.own_type(schema, depth)];
        parts.extend(schema["$ref"].as_str().map(|reference| self.follow(reference, depth)));
        parts.extend(list("allOf").iter().map(|part| self.type_of(part, depth + 1)));
        for branches in [list("anyOf"), list("oneOf")] {
            parts.push(union(branches.iter().map(|it| self.type_of(it, depth + 1)).collect()));
        }
        parts.retain(|part| part != "unknown");
        match &parts[..] {
            [] | [_] => union(parts),
            _ => parts.iter().map(|part| grouped(part)).collect::<Vec<_>>().join(" & "),
        }
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> String {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let Some(target) = target.filter(|_| !self.path.contains(&reference)) else {
            let name = reference.rsplit('/').next().unwrap_or_default();
            return format!("unknown {}", comment(name));
        };
        self.path.push(reference);
        let written = self.type_of(target, depth + 1);
        self.path.pop();
        written
    }

    /// The type that the schema's `type` gives, or its `properties` imply.
    fn own_type(&mut self, schema: &'a Value, depth: usize) -> String {
        let names: Vec<&str> = match &schema["type"] {
            Value::Array(names) => names.iter().filter_map(Value::as_str).take(7).collect(),
            Value::String(name) => vec![name],
            _ => schema.get("properties").map(|_| "object").into_iter().collect(),
        };
        let write = |name: &str| match name {
            "integer" => "number".to_owned(),
            "string" | "number" | "boolean" | "null" => name.to_owned(),
            "array" => format!("{}[]", grouped(&self.type_of(&schema["items"], depth + 1))),
            "object" => self.object(schema, depth),
            _ => "unknown".to_owned(),
        };
        union(names.into_iter().map(write).collect())
    }

    fn object(&mut self, schema: &'a Value, depth: usize) -> String {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let mut fields = Vec::new();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if self.visits > MAX_VISITS {
                fields.push("[more: string]: unknown".to_owned());
                break;
            }
            let key =
                if is_identifier(name) { name.clone() } else { Value::from(&**name).to_string() };
            let mark = if required.iter().any(|it| it == name) { "" } else { "?" };
            fields.push(format!("{}{key}{mark}: {}", notes(field), self.type_of(field, depth + 1)));
        }
        match &schema["additionalProperties"] {
            _ if !fields.is_empty() => format!("{{ {} }}", fields.join("; ")),
            Value::Null | Value::Bool(false) if depth == 0 => "{}".to_owned(),
            values => format!("Record<string, {}>", self.type_of(values, depth + 1)),
        }
    }
}

/// A field's description and what its type cannot say, as a comment followed by a space.
fn notes(field: &Value) -> String {
    let description = field["description"].as_str().map(|text| {
        let start = &text[..text.floor_char_boundary(COMMENT_BYTES)];
        if start.len() < text.len() { format!("{start}…") } else { start.to_owned() }
    });
    let keywords = ["default", "format", "minimum", "maximum", "pattern"].into_iter();
    let facts =
        keywords.filter(|key| !field[key].is_null()).map(|key| format!("@{key} {}", field[key]));
    let notes: Vec<_> = description.into_iter().chain(facts.filter(|it| it.len() < 100)).collect();
    if notes.is_empty() { String::new() } else { comment(&notes.join(" ")) + " " }
}

fn comment(text: &str) -> String {
    format!("/** {} */", text.trim().replace("*/", "* /"))
}

fn union(mut types: Vec<String>) -> String {
    types.dedup();
    let is_open = types.is_empty() || types.iter().any(|it| it == "unknown");
    if is_open { "unknown".to_owned() } else { types.join(" | ") }
}

fn grouped(written: &str) -> String {
    let is_compound = written.contains(" | ") || written.contains(" & ");
    if is_compound { format!("({written})") } else { written.to_owned() }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_$".contains(letter))
}
