//! Checks that a reply is the right answer to its request.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Reply<T> {
    id: u64,
    result: T,
}

#[derive(Deserialize)]
struct CallResult<'a> {
    #[serde(borrow)]
    content: [Content<'a>; 1],
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

#[derive(Deserialize)]
struct ListResult {
    tools: Vec<IgnoredAny>,
}

fn result<'a, T: Deserialize<'a>>(message: &'a [u8], id: u64) -> Result<T> {
    let reply: Reply<T> = serde_json::from_slice(message)
        .with_context(|| format!("unexpected reply: {}", excerpt(message)))?;
    ensure!(reply.id == id, "request {id} got the reply to request {}", reply.id);
    Ok(reply.result)
}

pub fn succeeded(message: &[u8], id: u64) -> Result<()> {
    result::<IgnoredAny>(message, id).map(drop)
}

/// Checks that a call's result is `text` followed by `padding`.
pub fn text(message: &[u8], id: u64, text: &str, padding: &str) -> Result<()> {
    let CallResult { content: [content] } = result(message, id)?;
    let quoted = content.text.get();
    let rest = quoted.strip_prefix('"').and_then(|rest| rest.strip_prefix(text)?.strip_suffix('"'));
    ensure!(rest == Some(padding), "sent {text:?}, got {}", excerpt(quoted.as_bytes()));
    Ok(())
}

/// Checks that at least this many tools are listed. A proxy may add tools of its own.
pub fn list(message: &[u8], id: u64, tools: usize) -> Result<()> {
    let listed = result::<ListResult>(message, id)?.tools.len();
    ensure!(listed >= tools, "{listed} of {tools} tools are listed");
    Ok(())
}

/// Checks that a search gave five tools, as JSON text.
pub fn found(message: &[u8], id: u64) -> Result<()> {
    let CallResult { content: [content] } = result(message, id)?;
    let text: String = serde_json::from_str(content.text.get())?;
    let found = serde_json::from_str::<ListResult>(&text)?.tools.len();
    ensure!(found == 5, "the search found {found} tools");
    Ok(())
}

/// The last `data` line of an event stream, which holds the reply.
pub fn last_data(stream: &[u8]) -> Option<&[u8]> {
    let mut end = stream.len();
    for start in memchr::memrchr_iter(b'\n', stream).map(|at| at + 1).chain([0]) {
        if let Some(data) = stream[start..end].strip_prefix(b"data:") {
            return Some(data);
        }
        end = start.saturating_sub(1);
    }
    None
}

pub fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(300)]).into_owned()
}
