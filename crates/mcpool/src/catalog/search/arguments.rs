//! Reads the arguments of the fixed tools. An error is a text for the model.

use mcpool_wire::json;

/// How many tools a search returns. Each comes with its schema, so more would cost what search mode
/// saves.
pub(super) const DEFAULT_RESULTS: usize = 5;
pub(super) const MAX_RESULTS: usize = 50;
/// How much of a query is read. It holds more words than a search uses.
const QUERY_BYTES: usize = 4096;
/// The longest script. No model writes a tenth of it.
const CODE_BYTES: usize = 1 << 20;

/// The arguments of `search_tools`.
pub(crate) struct Query {
    pub text: String,
    pub server: Option<String>,
    pub limit: usize,
}

impl Query {
    pub fn read(arguments: &[u8]) -> Result<Self, String> {
        let given = |key| json::get(arguments, key).filter(|it| !matches!(*it, b"null" | b"\"\""));
        let server =
            given("server").map(|it| json::text(it).ok_or("`server` must be a server's name."));
        let server = server.transpose()?.map(Into::into);
        let text = json::get_text(arguments, "query").or(server.as_ref().map(|_| "".into()));
        let text = text.ok_or("Give `query`: a string of keywords for the task.")?;
        // Models also write a number in quotes, or with a fraction of zero.
        let limit = given("limit").map(|limit| {
            let number = json::text(limit).map_or(json::number::<f64>(limit), |it| it.parse().ok());
            let number = number.filter(|it| *it >= 1.0).map(|it| (it as usize).min(MAX_RESULTS));
            number.ok_or(format!("`limit` must be a number from 1 to {MAX_RESULTS}."))
        });
        let text = text[..text.floor_char_boundary(QUERY_BYTES)].trim().to_owned();
        Ok(Self { text, server, limit: limit.transpose()?.unwrap_or(DEFAULT_RESULTS) })
    }
}

/// The script in the arguments of `run_code`.
pub(crate) fn code(arguments: &[u8]) -> Result<String, String> {
    match json::get_text(arguments, "code") {
        Some(code) if code.len() <= CODE_BYTES => Ok(code.into_owned()),
        Some(_) => {
            Err(format!("The code did not run: it is longer than {} MiB.", CODE_BYTES >> 20))
        }
        None => {
            Err("Give `code`: the body of an async JavaScript function, as a string.".to_owned())
        }
    }
}

/// The tool's name and arguments inside the arguments of `call_tool`. The text of the arguments is
/// unaltered.
pub(crate) fn inner_call(arguments: &[u8], depth: usize) -> Result<(String, Vec<u8>), String> {
    let name = json::get_text(arguments, "name");
    let name = name.ok_or("Give `name`: the name of a tool that search_tools found.")?;
    // Running the tool without misplaced arguments could do something else than was meant.
    let is_known = |key: &[u8]| json::is_text(key, "name") || json::is_text(key, "arguments");
    if !json::members(arguments).all(|(key, _)| is_known(key)) {
        return Err(
            "Give only `name` and `arguments`; the tool's own go inside `arguments`.".into()
        );
    }
    let inner = json::get(arguments, "arguments").unwrap_or(b"{}");
    // Models often quote an object whose schema has no properties.
    let inner = json::text(inner).map_or_else(|| inner.to_vec(), |text| text.trim().into());
    if json::validate(&inner, depth).is_err() || !json::is_object(&inner) {
        return Err("`arguments` must be a JSON object.".to_owned());
    }
    Ok((name.into_owned(), inner))
}

pub(crate) fn not_found(name: &str) -> String {
    let name = crate::base::redact::shorten(name, 200);
    format!("There is no tool {name:?}. Use search_tools to find its exact name.")
}
