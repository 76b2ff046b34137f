//! Reads one operation: where each argument goes, and the tool that a model sees.

use std::collections::{BTreeMap, BTreeSet};

use http::{HeaderName, Method};
use serde_json::{Map, Value, json};

use crate::body::{Body, Format, essence, is_json};
use crate::document::{Document, elements, members, weight};
use crate::schema;
use crate::style::{Kind, Style};

/// The headers that no argument sets, since they carry credentials or change where a request goes
/// and what it means.
const RESERVED_HEADERS: &str = "accept accept-encoding authorization connection content-encoding \
    content-length content-type cookie expect forwarded host keep-alive proxy-authorization \
    proxy-connection te trailer transfer-encoding upgrade x-forwarded-host x-http-method \
    x-http-method-override x-method-override x-original-url x-rewrite-url";
/// The most parameters of one operation.
const MAX_PARAMETERS: usize = 1000;

/// What the operator's config sends with every request. A model is not asked for these, and cannot
/// replace them.
#[derive(Clone, Debug, Default)]
pub struct Configured {
    /// The names of headers, in lower case.
    pub headers: Vec<String>,
    /// The names in the query of the API's URL.
    pub query: Vec<String>,
}

/// Where a parameter goes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ParameterLocation {
    Path,
    Query,
    Header(HeaderName),
    Cookie,
}

/// A parameter, and the argument that fills it.
pub(crate) struct Parameter {
    pub argument: String,
    pub name: String,
    pub place: ParameterLocation,
    pub style: Style,
    pub is_required: bool,
}

/// The arguments from which a body is made.
pub(crate) enum BodyArguments {
    /// Each field of the body is an argument of its own.
    Fields(BTreeSet<String>),
    /// This argument is the whole body.
    Whole(String),
}

/// One operation of an API.
pub struct Operation {
    pub(crate) method: Method,
    /// The path, with `{name}` for each parameter.
    pub(crate) path: String,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) body: Option<(Body, BodyArguments)>,
    pub(crate) requires_body: bool,
    pub(crate) accept: String,
    pub(crate) configured_query: Vec<String>,
}

/// An operation as the document has it.
pub(crate) struct Declared<'a> {
    pub method: Method,
    pub path: &'a str,
    /// The path's entry, whose parameters all its operations share.
    pub item: &'a Value,
    pub operation: &'a Value,
}

impl<'a> Declared<'a> {
    /// The operation, and its tool without a name. The error says why it cannot be served.
    pub fn read(
        &self,
        document: &Document<'a>,
        configured: &Configured,
    ) -> Result<(Operation, Value), String> {
        // Some documents tell operations on one path apart by a fragment.
        let path = self.path.split('#').next().unwrap_or_default();
        if !path.starts_with('/') {
            return Err("its path does not begin with /".to_owned());
        }
        let (parameters, declared): (Vec<_>, Vec<_>) =
            self.parameters(document, path, configured)?.into_iter().unzip();
        let request_body = document.resolve(&self.operation["requestBody"]).map_err(dangling)?;
        let media = members(&request_body["content"])
            .min_by_key(|(media_type, media)| Format::of(media_type, media))
            .filter(|_| !self.is_read_only());
        document.charge(weight(request_body));

        let mut schemas: Vec<_> = declared.iter().map(|it| parameter_schema(it)).collect();
        schemas.extend(media.map(|(_, media)| &media["schema"]));
        let (schemas, definitions) = schema::convert(document, &schemas);
        let (mut schemas, mut input) = (schemas.into_iter(), Input::default());
        for ((parameter, declared), mut schema) in parameters.iter().zip(declared).zip(&mut schemas)
        {
            if parameter.place == ParameterLocation::Path && declared.is_null() {
                schema = json!({"type": "string"});
            }
            input.add(&parameter.argument, schema, declared, parameter.is_required);
        }
        let body = media.zip(schemas.next()).map(|((media_type, media), mut schema)| {
            let body = Body::new(media_type, media, &mut schema);
            (body, input.add_body(schema, request_body))
        });
        let operation = Operation {
            method: self.method.clone(),
            path: path.to_owned(),
            parameters,
            body,
            requires_body: request_body["required"] == true,
            accept: self.accept(document),
            configured_query: configured.query.clone(),
        };
        Ok((operation, self.tool(input, definitions)))
    }

    fn is_read_only(&self) -> bool {
        [Method::GET, Method::HEAD].contains(&self.method)
    }

    /// The parameters that a model gives, each with its declaration. Those of the path come first,
    /// and keep their names where two places have the same.
    fn parameters(
        &self,
        document: &Document<'a>,
        path: &'a str,
        configured: &Configured,
    ) -> Result<Vec<(Parameter, &'a Value)>, String> {
        let places = ["path", "query", "header", "cookie"];
        let in_path = path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let mut found: BTreeMap<_, _> = in_path.map(|name| ((0, name), &Value::Null)).collect();
        for declared in
            [self.item, self.operation].iter().flat_map(|it| elements(&it["parameters"]))
        {
            let declared = document.resolve(declared).map_err(dangling)?;
            document.charge(weight(declared));
            let place = places.iter().position(|place| declared["in"] == *place);
            if let Some(key) = place.zip(declared["name"].as_str())
                && (key.0 > 0 || found.contains_key(&key))
            {
                found.insert(key, declared);
            }
            if found.len() > MAX_PARAMETERS || document.is_exhausted() {
                return Err(format!("it has more than {MAX_PARAMETERS} parameters"));
            }
        }
        let is_configured = |name: &str| configured.headers.iter().any(|own| own == name);
        let is_free =
            |name: &str| !is_configured(name) && RESERVED_HEADERS.split(' ').all(|it| it != name);
        let (mut parameters, mut taken) = (Vec::new(), BTreeSet::new());
        for ((at, name), declared) in found {
            let (place, default) = match (places[at], HeaderName::try_from(name)) {
                ("path", _) => (ParameterLocation::Path, Kind::Simple),
                ("query", _) if !configured.query.iter().any(|own| own == name) => {
                    (ParameterLocation::Query, Kind::Form)
                }
                ("header", Ok(name)) if is_free(name.as_str()) => {
                    (ParameterLocation::Header(name), Kind::Simple)
                }
                ("cookie", _) if !is_configured("cookie") => {
                    (ParameterLocation::Cookie, Kind::Form)
                }
                _ => continue,
            };
            let mut argument = name.to_owned();
            while !taken.insert(argument.clone()) {
                argument = format!("{}_{argument}", places[at]);
            }
            let is_required = place == ParameterLocation::Path || declared["required"] == true;
            let (name, style) = (name.to_owned(), Style::of(declared, default));
            parameters.push((Parameter { argument, name, place, style, is_required }, declared));
        }
        Ok(parameters)
    }

    /// The `Accept` header: the JSON that the operation answers with, and failing that anything.
    fn accept(&self, document: &Document<'a>) -> String {
        let successes = members(&self.operation["responses"]).filter(|it| it.0.starts_with('2'));
        let first = successes.filter_map(|(_, response)| document.resolve(response).ok()).next();
        let types = first.into_iter().flat_map(|it| members(&it["content"]).take(32));
        let types: Vec<_> = types.map(|(media_type, _)| essence(media_type)).collect();
        match types.iter().find(|it| is_json(it) && it.len() < 256) {
            Some(json) => format!("{json}, */*;q=0.8"),
            None => "*/*".to_owned(),
        }
    }

    fn tool(&self, input: Input, definitions: Map<String, Value>) -> Value {
        let text = |key| self.operation[key].as_str().map(str::trim).filter(|it| !it.is_empty());
        let route = format!("{} {}", self.method, self.path);
        let deprecated = (self.operation["deprecated"] == true).then_some("Deprecated.");
        let mut parts: Vec<_> = [text("summary"), text("description"), deprecated, Some(&route)]
            .into_iter()
            .flatten()
            .collect();
        parts.dedup();
        let mut schema = json!({"type": "object", "properties": input.properties, "additionalProperties": false});
        if !input.required.is_empty() {
            schema["required"] = input.required.into();
        }
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        let annotations = json!({"readOnlyHint": self.is_read_only(), "idempotentHint": self.method.is_idempotent()});
        json!({"description": parts.join("\n\n"), "inputSchema": schema, "annotations": annotations})
    }
}

/// The arguments of a tool, as they are gathered.
#[derive(Default)]
struct Input {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

impl Input {
    fn add(&mut self, name: &str, mut schema: Value, declared: &Value, is_required: bool) {
        if declared["description"].is_string() && schema.is_object() {
            schema["description"] = declared["description"].clone();
        }
        self.properties.insert(name.to_owned(), schema);
        self.required.extend(is_required.then(|| name.into()));
    }

    /// Adds the fields of a plain object one by one, which is easier for models and for rules.
    fn add_body(&mut self, schema: Value, declared: &Value) -> BodyArguments {
        let (fields, is_required) = (members(&schema["properties"]), declared["required"] == true);
        let is_closed = schema["additionalProperties"] == false;
        let is_plain =
            ["anyOf", "oneOf", "allOf", "patternProperties"].iter().all(|it| schema[it].is_null())
                && (is_closed
                    || (schema["additionalProperties"].is_null() && fields.clone().count() > 0))
                && fields.clone().all(|(name, _)| !self.properties.contains_key(name));
        if !is_plain {
            let mut name = "body".to_owned();
            while self.properties.contains_key(&name) {
                name.insert_str(0, "request_");
            }
            self.add(&name, schema.clone(), declared, is_required);
            return BodyArguments::Whole(name);
        }
        let required: BTreeSet<_> =
            elements(&schema["required"]).iter().filter_map(Value::as_str).collect();
        for (name, field) in fields.clone() {
            self.add(name, field.clone(), &Value::Null, is_required && required.contains(&**name));
        }
        BodyArguments::Fields(fields.map(|(name, _)| name.clone()).collect())
    }
}

fn parameter_schema(declared: &Value) -> &Value {
    let content = members(&declared["content"]).next();
    content.map_or(&declared["schema"], |(_, media)| &media["schema"])
}

pub(crate) fn dangling(reference: &str) -> String {
    let reference: String = reference.chars().take(200).collect();
    format!("{reference:?} is not in the document; bundle it into one file")
}
