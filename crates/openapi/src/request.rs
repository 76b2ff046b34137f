//! Turns a call's arguments into an HTTP request.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderValue, Method, header};
use mcpool_wire::json::{self, Object};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::body::unfit;
use crate::error::ArgumentError;
use crate::operation::{BodyArguments, Operation, ParameterLocation};
use crate::style::{escape, is_too_long, join_pairs, plain};

/// What is escaped in the document's own part of a path.
const NOT_IN_PATHS: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'`');
/// The longest value in a path, a query or a header. No server takes a longer one.
const MAX_PARAMETER_BYTES: usize = 32 * 1024;

/// An HTTP request, relative to the API's URL.
#[derive(Debug)]
#[non_exhaustive]
pub struct Request {
    /// The method.
    pub method: Method,
    /// The escaped path. It begins with a slash, and has no segment `.` or `..`.
    pub path: String,
    /// The escaped query, which may be empty.
    pub query: String,
    /// The headers, without credentials.
    pub headers: HeaderMap,
    /// The body, which may be empty.
    pub body: Vec<u8>,
}

type Arguments<'a> = BTreeMap<String, &'a [u8]>;

impl Operation {
    /// The request for these arguments, which are a valid JSON object.
    pub fn request(&self, object: &[u8]) -> Result<Request, ArgumentError> {
        let arguments = self.arguments(object)?;
        let (mut in_path, mut query, mut cookies) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut headers = HeaderMap::new();
        for parameter in &self.parameters {
            let (argument, name, style) = (&parameter.argument, &*parameter.name, parameter.style);
            let value = match arguments.get(argument).filter(|value| **value != b"null") {
                Some(value) if value.len() > MAX_PARAMETER_BYTES => {
                    return Err(unfit(argument, "is too long for a URL or a header"));
                }
                Some(value) => value,
                None if parameter.is_required => {
                    return Err(ArgumentError::Missing(argument.clone()));
                }
                None => continue,
            };
            match &parameter.place {
                ParameterLocation::Path => drop(in_path.insert(name, style.in_path(name, value))),
                ParameterLocation::Query => {
                    let before = query.len();
                    style.pairs(name, value, &mut query);
                    if is_too_long(&query) {
                        return Err(unfit(argument, "is too long for a URL or a header"));
                    } else if query[before..].iter().any(|(key, _)| self.is_taken(key, name)) {
                        return Err(unfit(argument, "has a key that is another parameter's name"));
                    }
                }
                ParameterLocation::Cookie => {
                    cookies.push((escape(name), escape(&style.in_header(value))))
                }
                ParameterLocation::Header(name) => {
                    let value = HeaderValue::try_from(style.in_header(value));
                    let reason =
                        "goes in a header, and so cannot hold a line break or a control character";
                    headers.insert(name, value.map_err(|_| unfit(argument, reason))?);
                }
            }
        }
        let cookies = (!cookies.is_empty()).then(|| join_pairs(&cookies, "; "));
        for (name, value) in
            [(header::COOKIE, cookies), (header::ACCEPT, Some(self.accept.clone()))]
        {
            headers
                .extend(value.and_then(|value| Some((name, HeaderValue::try_from(value).ok()?))));
        }
        let body = self.body(object, &arguments)?.map(|(media_type, bytes)| {
            headers.insert(header::CONTENT_TYPE, media_type);
            bytes
        });
        // Some documents put a fixed query in the path.
        let (path, fixed) = self.path.split_once('?').unwrap_or((&self.path, ""));
        let query = [fill(fixed, &in_path)?, join_pairs(&query, "&")];
        Ok(Request {
            method: self.method.clone(),
            path: path
                .split('/')
                .map(|it| segment(it, &in_path))
                .collect::<Result<Vec<_>, _>>()?
                .join("/"),
            query: query.join("&").trim_matches('&').to_owned(),
            headers,
            body: body.unwrap_or_default(),
        })
    }

    /// The arguments by name. One that would be dropped or overwritten is an error.
    fn arguments<'a>(&self, object: &'a [u8]) -> Result<Arguments<'a>, ArgumentError> {
        let mut arguments = Arguments::new();
        for (key, value) in json::members(object) {
            let name = plain(key);
            let is_in_body = self.body.as_ref().is_some_and(|(_, arguments)| match arguments {
                BodyArguments::Fields(fields) => fields.contains(&name),
                BodyArguments::Whole(whole) => *whole == name,
            });
            if !is_in_body && !self.parameters.iter().any(|it| it.argument == name) {
                return Err(ArgumentError::Unknown(name.chars().take(200).collect()));
            } else if arguments.insert(name.clone(), value).is_some() {
                return Err(unfit(&name, "is given twice"));
            }
        }
        Ok(arguments)
    }

    /// Whether an escaped name in the query belongs to the config, or to a parameter other than
    /// `own`. The keys of an exploded object become such names.
    fn is_taken(&self, escaped: &str, own: &str) -> bool {
        let key = percent_decode_str(escaped).decode_utf8_lossy();
        let declared = self.parameters.iter().filter(|it| it.place == ParameterLocation::Query);
        let mut names = declared.map(|it| &it.name).chain(&self.configured_query);
        key != own && names.any(|name| *name == key)
    }

    fn body(
        &self,
        object: &[u8],
        arguments: &Arguments,
    ) -> Result<Option<(HeaderValue, Vec<u8>)>, ArgumentError> {
        match &self.body {
            None => Ok(None),
            Some((body, BodyArguments::Whole(name))) => match arguments.get(name) {
                Some(value) if *value != b"null" => body.write(name, value).map(Some),
                _ if self.requires_body => Err(ArgumentError::Missing(name.clone())),
                _ => Ok(None),
            },
            Some((body, BodyArguments::Fields(fields))) => {
                let own = json::members(object).filter(|(key, _)| fields.contains(&plain(key)));
                let value = own.fold(Object::new(), |all, (key, it)| all.member(key, it)).finish();
                let is_sent = self.requires_body || value != b"{}" || self.method == Method::POST;
                is_sent.then(|| body.write("body", &value)).transpose()
            }
        }
    }
}

/// One segment of a path. A value must not make it lead to another operation, also at a server
/// that decodes a path before it resolves `..`.
fn segment(template: &str, values: &BTreeMap<&str, String>) -> Result<String, ArgumentError> {
    let filled = fill(template, values)?;
    let decoded = percent_decode_str(&filled).decode_utf8_lossy();
    let is_dots = |part: &str| matches!(part.split(';').next(), Some("." | ".."));
    if decoded.split(['/', '\\']).any(is_dots) || (filled.is_empty() && !template.is_empty()) {
        let reason = "goes in a path, and so cannot be empty or have `.` or `..` as a segment";
        return Err(unfit(template.trim_matches(['{', '}']), reason));
    }
    Ok(filled)
}

/// Replaces each `{name}` with its escaped value.
fn fill(template: &str, values: &BTreeMap<&str, String>) -> Result<String, ArgumentError> {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('{')
        && let Some((name, after)) = after.split_once('}')
    {
        filled.extend(utf8_percent_encode(before, NOT_IN_PATHS));
        filled += values.get(name).ok_or_else(|| ArgumentError::Missing(name.to_owned()))?;
        rest = after;
    }
    filled.extend(utf8_percent_encode(rest, NOT_IN_PATHS));
    Ok(filled)
}
