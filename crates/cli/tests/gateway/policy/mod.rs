//! Rules, approvals and the audit trail.

mod abandoned;
mod approvals;
mod audit;
mod budgets;
mod evasion;
mod hidden_servers;
mod levels;
mod recipes;
mod reloads;
mod rules;
mod scopes;
mod webhooks;

use crate::support::*;

const DENIED: Option<&str> = Some("denied");

fn with_policies(server: &Server, policies: Value) -> Value {
    merged(with_server(server, json!({})), json!({"policies": policies}))
}

/// The options of a client that declares no capability, and so is asked no questions.
fn no_questions(era: Era) -> ClientOptions {
    ClientOptions::http(era).declaring(json!({}))
}

async fn admin(gateway: &Gateway, method: &str, path: &str, body: Option<Value>) -> (u16, Message) {
    let request = match body {
        Some(body) => gateway.http().request(method, path).json(body),
        None => gateway.http().request(method, path),
    };
    let response = request.bearer(ADMIN_TOKEN).send().await;
    (response.status, Message::new(response.text().await))
}

/// Waits until exactly this many calls wait for an operator.
async fn wait_for_approvals(gateway: &Gateway, count: usize) -> Vec<Value> {
    let list = async || {
        let listed = admin(gateway, "GET", "/v1/approvals", None).await.1;
        listed["approvals"].as_array().unwrap_or_else(|| panic!("{listed:?}")).clone()
    };
    eventually(&format!("{count} approvals"), list, |all| all.len() == count).await
}

async fn decide(gateway: &Gateway, approval: &Value, decision: &str) -> u16 {
    let path = format!("/v1/approvals/{}", approval["id"].as_str().unwrap());
    admin(gateway, "POST", &path, Some(json!({"decision": decision}))).await.0
}

async fn audit_records(gateway: &Gateway, query: &str) -> Vec<Value> {
    admin(gateway, "GET", &format!("/v1/audit?{query}"), None).await.1["records"]
        .as_array()
        .unwrap()
        .clone()
}

#[track_caller]
fn assert_denied(reply: &Message) {
    let kind = reply.failure().or(reply["error"]["data"]["mcpool/error"]["kind"].as_str());
    assert_eq!(kind, DENIED, "{reply:?}");
}
