//! The ids of resumable events: `<stream>-<position>`, and in a cluster
//! `<node>.<request>.<stream>-<position>`. The request's id is included so that another node can
//! answer the request if this node dies.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpool_wire::{Era, json};

use crate::mcp::{FailureFormat, PendingRequest};

/// The longest request id that is put into an event id.
const REQUEST_ID_BYTES: usize = 128;

/// Identifies one stream of a session. The standing stream is number 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StreamId {
    pub number: u64,
    pub node: Option<String>,
    pub pending: Option<PendingRequest>,
}

impl StreamId {
    /// The stream and the position that an event id names.
    pub fn parse(id: &str) -> Option<(Self, u64)> {
        let (name, position) = id.rsplit_once('-')?;
        let (node, pending, number) = match name.splitn(4, '.').collect::<Vec<_>>()[..] {
            [number] => (None, None, number),
            [node, request, number] => (Some(node.to_owned()), parse_request(request), number),
            _ => return None,
        };
        Some((Self { number: number.parse().ok()?, node, pending }, position.parse().ok()?))
    }
}

fn parse_request(text: &str) -> Option<PendingRequest> {
    let (format, id) = text.split_at_checked(1)?;
    let format =
        if format == "t" { FailureFormat::ToolResult(Era::Legacy) } else { FailureFormat::Error };
    let is_id = |id: &Vec<u8>| {
        let is_scalar = id.first().is_some_and(|it| b"\"-0123456789".contains(it));
        let is_one_line = !id.iter().any(u8::is_ascii_control);
        is_scalar && is_one_line && id.len() <= REQUEST_ID_BYTES && json::validate(id, 1).is_ok()
    };
    Some(PendingRequest { id: URL_SAFE_NO_PAD.decode(id).ok().filter(is_id)?.into(), format })
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(node) = &self.node {
            write!(f, "{node}.")?;
            if let Some(it) = self.pending.as_ref().filter(|it| it.id.len() <= REQUEST_ID_BYTES) {
                let format = if it.format == FailureFormat::Error { 'e' } else { 't' };
                write!(f, "{format}{}", URL_SAFE_NO_PAD.encode(&it.id))?;
            }
            f.write_str(".")?;
        }
        write!(f, "{}", self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_id_reads_back_and_carries_nothing_but_a_request_id() {
        let named = |id: &'static str, format| StreamId {
            number: 3,
            node: Some("ab12".to_owned()),
            pending: Some(PendingRequest { id: id.into(), format }),
        };
        let good = [
            named("-7", FailureFormat::Error),
            named("\"a~~>?\"", FailureFormat::ToolResult(Era::Legacy)),
        ];
        for name in good.into_iter().chain([StreamId::default()]) {
            assert_eq!(StreamId::parse(&format!("{name}-9")), Some((name, 9)));
        }
        for id in ["1,\"x\":2", "{}", "1\n", ""] {
            let (name, _) =
                StreamId::parse(&format!("{}-9", named(id, FailureFormat::Error))).unwrap();
            assert_eq!(name.pending, None, "{id}");
        }
    }
}
