//! A digest by which two requests are known to be the same call.

use aws_lc_rs::digest::{Context, SHA256};
use mcpool_wire::json;

use crate::budget;

/// The digest of who calls what, with which arguments.
pub struct CallDigest(aws_lc_rs::digest::Digest);

impl CallDigest {
    /// Digests the names that identify a call, and its arguments.
    pub fn new(names: &[&str], arguments: &[u8]) -> Self {
        let mut context = Context::new(&SHA256);
        names.iter().for_each(|name| feed(&mut context, b'"', name.as_bytes()));
        feed_value(&mut context, arguments);
        Self(context.finish())
    }

    /// The SHA-256 digest.
    pub fn digest(&self) -> [u8; 32] {
        std::array::from_fn(|at| self.0.as_ref()[at])
    }
}

/// Hashes `bytes` with a tag and a length, so that different inputs never run together.
fn feed(context: &mut Context, tag: u8, bytes: &[u8]) {
    context.update(&[tag]);
    context.update(&(bytes.len() as u64).to_le_bytes());
    context.update(bytes);
}

/// Hashes a JSON value in a canonical form, since a client may write the same arguments again with
/// other spacing, escapes and order of keys. Past a [budget], the digest is of no use.
fn feed_value(context: &mut Context, raw: &[u8]) {
    if budget::spend(16 + raw.len()).is_err() {
        return;
    }
    match raw.first() {
        Some(b'{') => {
            let mut members: Vec<_> = json::members(raw)
                .map(|(key, value)| (json::text(key).unwrap_or_default(), value))
                .collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            feed(context, b'{', &members.len().to_le_bytes());
            for (key, value) in members {
                feed(context, b':', key.as_bytes());
                feed_value(context, value);
            }
        }
        Some(b'[') => {
            feed(context, b'[', b"");
            json::elements(raw).for_each(|element| feed_value(context, element));
            feed(context, b']', b"");
        }
        Some(b'"') => feed(context, b'"', json::text(raw).unwrap_or_default().as_bytes()),
        _ => feed(context, b'=', raw),
    }
}
