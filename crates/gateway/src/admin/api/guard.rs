//! What stands before each route of the API: the check of its caller, and its audit record.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use mcpool_policy::Audit;
use mcpool_policy::internal::AuditEvent;
use percent_encoding::percent_decode_str;

use super::error::ApiError;
use super::operation::RequiredAuth;
use crate::auth::{ApiCaller, AuthError, Authenticator, ClientAddress, Refusal, Role};

/// How long a response waits for its record to reach the store. The record stays queued after that.
const RECORD_WAIT: Duration = Duration::from_secs(2);

/// What a route demands, and the `action` under which it is recorded, if it is.
#[derive(Clone)]
pub(super) struct Guard {
    pub auth: Arc<Authenticator>,
    pub audit: Audit,
    pub required_auth: RequiredAuth,
    pub action: Option<&'static str>,
}

/// What a handler adds to its response for the audit record, where the path does not say it.
#[derive(Clone, Default)]
pub(super) struct Recorded {
    /// What was made or changed. It replaces the path.
    pub target: Option<String>,
    pub agent: Option<String>,
    pub reason: Option<String>,
}

/// Marks an error response to a request that changed something all the same, and so is recorded.
#[derive(Clone)]
pub(super) struct TookEffect;

impl Recorded {
    pub fn with(self, response: impl IntoResponse) -> Response {
        (axum::Extension(self), response).into_response()
    }
}

/// Middleware that refuses a caller whom the route does not take, and forbids caching the response.
pub(super) async fn guard(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let address =
        request.extensions().get().copied().unwrap_or(ClientAddress::of(None, request.headers()));
    let (head, body) = request.into_parts();
    let checked = guard.check(&head.headers, address).await;
    let mut request = Request::from_parts(head, body);
    let mut response = match checked {
        Ok(None) => next.run(request).await,
        Ok(Some(caller)) => {
            request.extensions_mut().insert(caller.clone());
            let is_change = guard.action.is_some();
            let handling = async move { guard.run(request, next, &caller, address).await };
            let failed = |error| ApiError::from(std::io::Error::other(error)).into_response();
            // A change runs in a task, so that it is recorded even if its caller leaves.
            if is_change {
                tokio::spawn(handling).await.unwrap_or_else(failed)
            } else {
                handling.await
            }
        }
        Err(error) => {
            let error = guard.auth.refuse(&request, address, error);
            let challenge = error.challenge(None).map(|it| [(header::WWW_AUTHENTICATE, it)]);
            let wait =
                (error == AuthError::TooManyFailures).then_some([(header::RETRY_AFTER, "60")]);
            (challenge, wait, ApiError::new(error.status(), error)).into_response()
        }
    };
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

impl Guard {
    /// The caller, or `None` for the holder of the metrics token.
    async fn check(
        &self,
        headers: &http::HeaderMap,
        address: ClientAddress,
    ) -> Result<Option<ApiCaller>, AuthError> {
        let role = match self.required_auth {
            RequiredAuth::Metrics if self.auth.has_metrics_token(headers, address) => {
                return Ok(None);
            }
            RequiredAuth::Metrics => Some(Role::Viewer),
            RequiredAuth::Role(role) => Some(role),
            _ => None,
        };
        let caller = self.auth.api_caller(headers, address).await?;
        role.map_or(Ok(()), |role| caller.require(role)).map(|()| Some(caller))
    }

    async fn run(
        &self,
        request: Request,
        next: Next,
        caller: &ApiCaller,
        address: ClientAddress,
    ) -> Response {
        let path = request.uri().path_and_query().map_or("", |it| it.as_str()).to_owned();
        let (method, mut response) = (request.method().clone(), next.run(request).await);
        let (principal, user) = (Some(&*caller.access.principal.id), caller.access.agent.user());
        let recorded: Recorded = response.extensions_mut().remove().unwrap_or_default();
        let took_effect =
            response.status().is_success() || response.extensions().get::<TookEffect>().is_some();
        if response.status() == StatusCode::FORBIDDEN {
            let (target, reason) =
                (format!("{method} {path}"), recorded.reason.unwrap_or_default());
            let refusal = Refusal::new(address, response.status(), "request", &reason);
            self.auth.refusals.note(Refusal { target: Some(&target), principal, user, ..refusal });
        } else if let Some(action) = self.action.filter(|_| took_effect) {
            let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let in_path =
                path.split_once("/agents/").and_then(|(_, rest)| rest.split(['/', '?']).next());
            self.audit.record_event(AuditEvent {
                event: "admin",
                principal,
                user,
                agent: recorded.agent.or(in_path.map(decoded)).as_deref(),
                action,
                target: Some(&recorded.target.unwrap_or_else(|| decoded(&path))),
                outcome: "ok",
                reason: recorded.reason.as_deref(),
                address: address.ip,
                count: None,
            });
            let _ = tokio::time::timeout(RECORD_WAIT, self.audit.flush()).await;
        }
        response
    }
}
