//! The dashboard: a static page, and the routes that only it needs.
//!
//! The page sends the admin token as a header. No cookie is set, so a request forged by another
//! site carries no credential.

mod sign_in;

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use http::{HeaderMap, StatusCode, header};
use mcpool::{Pool, Tool};
use mcpool_wire::json::{self, Object};
use serde_json::{Value, json};

use self::sign_in::SignInCodes;
use super::server_log;
use crate::auth::{Authenticator, ClientAddress};
use crate::telemetry::Telemetry;

/// Allows scripts only from the gateway, and forbids turning a string into markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; media-src data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = assets![
    "account.js",
    "add-server.js",
    "agents.js",
    "api.js",
    "app.js",
    "approvals.js",
    "audit-export.js",
    "audit-records.js",
    "audit.js",
    "calls.js",
    "charts.js",
    "connect.js",
    "content.js",
    "controls.js",
    "credential.js",
    "dialog.js",
    "dom.js",
    "entry-form.js",
    "explorer.js",
    "form.js",
    "frame.css",
    "icon.svg",
    "icons.js",
    "import.js",
    "json.js",
    "keys.js",
    "list-page.js",
    "login-link.js",
    "mcp.js",
    "navigation.js",
    "new-token.js",
    "nodes.js",
    "outcomes.js",
    "pages.css",
    "pages.js",
    "people.js",
    "pins.js",
    "poll.js",
    "prompts.js",
    "question.js",
    "queue.js",
    "quotas.js",
    "resources.js",
    "router.js",
    "rule-test.js",
    "rules.js",
    "runs.js",
    "schema.js",
    "secrets.js",
    "server-editor.js",
    "server-entries.js",
    "server-status.js",
    "server-tools.js",
    "server.js",
    "servers.js",
    "sessions.js",
    "sign-in.js",
    "snippets.js",
    "style.css",
    "table.js",
    "text.js",
    "tools.js"
];

/// What the dashboard's routes read.
pub(super) struct DashboardState {
    pool: Pool,
    auth: Arc<Authenticator>,
    telemetry: Arc<Telemetry>,
    sign_in_codes: Arc<SignInCodes>,
}

impl DashboardState {
    pub fn new(pool: Pool, auth: Arc<Authenticator>, telemetry: Arc<Telemetry>) -> Self {
        Self { pool, auth, telemetry, sign_in_codes: Arc::default() }
    }
}

/// The routes that need no admin token: the page, its files and signing in. They expose no data.
pub(super) fn public_routes(state: &Arc<DashboardState>) -> Router {
    Router::new()
        .route("/", get(page))
        .route("/dashboard/{file}", get(asset))
        .route("/dashboard/sign-in", post(sign_in::redeem).with_state(state.sign_in_codes.clone()))
        .with_state(state.clone())
}

/// The routes that must be put behind the admin token. The page reads `/v1`; the three `GET`s stay
/// for the programs that have come to use them.
pub(super) fn admin_routes(state: &Arc<DashboardState>) -> Router {
    Router::new()
        .route("/dashboard/codes", post(sign_in::issue).with_state(state.sign_in_codes.clone()))
        .route("/dashboard/activity", get(activity))
        .route("/dashboard/agents/{id}/tools", get(tools))
        .route("/dashboard/agents/{id}/logs/{server}", get(log))
        .with_state(state.clone())
}

fn file(content_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}

fn problem(status: StatusCode, message: impl ToString) -> Response {
    (status, Json(json!({"error": message.to_string()}))).into_response()
}

/// Serves the page, with status 401 if the admin token is missing. A browser sends no token when it
/// navigates, so the 401 response must be the page that signs it in.
async fn page(
    State(state): State<Arc<DashboardState>>,
    Extension(address): Extension<ClientAddress>,
    headers: HeaderMap,
) -> Response {
    let page = file("text/html; charset=utf-8", include_str!("assets/index.html"));
    match state.auth.api_caller(&headers, address).await {
        Ok(_) => page,
        Err(_) => {
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
        }
    }
}

async fn asset(Path(name): Path<String>) -> Response {
    match ASSETS.iter().find(|(known, _)| *known == name) {
        Some((name, text)) if name.ends_with(".js") => file("text/javascript; charset=utf-8", text),
        Some((name, text)) if name.ends_with(".css") => file("text/css; charset=utf-8", text),
        Some((_, text)) => file("image/svg+xml", text),
        None => problem(StatusCode::NOT_FOUND, "There is no such file."),
    }
}

async fn activity(State(state): State<Arc<DashboardState>>) -> Json<Value> {
    Json(json!({"points": state.telemetry.activity(tokio::time::Instant::now())}))
}

/// Lists every tool with its server, even if the agent offers clients only a search tool.
async fn tools(State(state): State<Arc<DashboardState>>, Path(agent): Path<String>) -> Response {
    let tools = match state.pool.agent(&agent) {
        Ok(agent) => agent.list_tools().await,
        Err(error) => return problem(StatusCode::NOT_FOUND, error),
    };
    let row = |tool: &Tool| Object::new().text("server", tool.server()).raw("tool", tool.json());
    let rows = json::array(tools.iter().map(|tool| row(tool).finish()));
    let body = Object::new().raw("tools", rows).finish();
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// Serves the end of a server's stderr log. Secrets were redacted when the log was written.
async fn log(
    State(state): State<Arc<DashboardState>>,
    Path((agent, server)): Path<(String, String)>,
) -> Json<Value> {
    let text = server_log::read(&state.pool, &agent, &server).await;
    Json(json!({"text": text.unwrap_or_default()}))
}
