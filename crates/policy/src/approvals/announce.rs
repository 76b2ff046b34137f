//! Tells approvers, by the config's `approval_webhook`, that a call waits.

use std::time::Duration;

use mcpool::internal::net::Webhook;
use mcpool::internal::text::printable;
use mcpool::internal::time::timeout;
use mcpool::{Config, Diagnostic};
use mcpool_wire::json::{self, Object};

use crate::log_target;

const POST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RETRY_WAIT: Duration = Duration::from_secs(30);
/// The parts of a call that are sent. Its arguments are not, since a chat room has more readers
/// than the approvers.
const FIELDS: [&str; 9] =
    ["agent", "principal", "user", "server", "tool", "rule", "reason", "approvers", "created_at"];

pub(crate) fn read_approval_webhook(config: &Config) -> Result<Option<Webhook>, Diagnostic> {
    const KEY: &str = "approval_webhook";
    config.section(KEY).map(|node| config.webhook(KEY, node)).transpose()
}

/// Posts until the webhook has taken the news. It never returns, and ends with the call's wait.
pub(crate) async fn announce<T>(
    webhook: Option<&Webhook>,
    id: &str,
    url: Option<String>,
    call: &[u8],
) -> T {
    if let Some(webhook) = webhook {
        let (body, mut wait) = (describe(id, url, call), Duration::from_secs(1));
        loop {
            let posted = timeout(POST_TIMEOUT, Box::pin(webhook.post(body.clone()))).await;
            let Err(reason) = posted.unwrap_or_else(|_| Err("it did not answer".to_owned())) else {
                break;
            };
            tracing::warn!(target: log_target::APPROVALS, "approval_webhook failed: {}", printable(&reason));
            tokio::time::sleep(wait).await;
            wait = (wait * 2).min(MAX_RETRY_WAIT);
        }
    }
    std::future::pending().await
}

/// The body to post. Its `text` is what Slack and the like show.
fn describe(id: &str, url: Option<String>, call: &[u8]) -> Vec<u8> {
    // These three would let a name in the text become a link or a mention.
    let plain = |key| {
        let text = json::get_text(call, key)?;
        Some(printable(&text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let caller = plain("user").or_else(|| plain("principal")).unwrap_or_default();
    let way = url.clone().unwrap_or_else(|| format!("mcpool approvals approve {id}"));
    let text = format!(
        "A call by {caller} to {} waits for approval: {way}",
        plain("tool").unwrap_or_default()
    );
    let head = Object::new().text("event", "approval_requested").text("id", id).text("text", &text);
    let head = head.maybe("url", url.as_deref().map(json::quote));
    FIELDS.iter().fold(head, |body, key| body.maybe(key, json::get(call, key))).finish()
}
