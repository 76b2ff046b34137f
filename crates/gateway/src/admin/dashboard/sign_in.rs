//! Hands the admin token to a browser by a code that works once, so that the token itself is
//! never in a URL, the browser's history or a command line.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use mcpool::internal::system::random_id;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::problem;

/// How long a code is valid: enough for a browser to start, or for a link to be copied to one.
const CODE_TTL: Duration = Duration::from_secs(120);
const MAX_CODES: usize = 16;

/// The codes that have not been used yet, newest first.
#[derive(Default)]
pub(super) struct SignInCodes(Mutex<VecDeque<SignInCode>>);

struct SignInCode {
    code: String,
    token: String,
    expires: Instant,
}

fn bearer(headers: &HeaderMap) -> &str {
    let credential = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    credential.and_then(|it| it.split_once(' ')).map_or("", |(_, token)| token.trim())
}

/// Makes a code that stands for the admin token of this request.
pub(super) async fn issue(State(codes): State<Arc<SignInCodes>>, headers: HeaderMap) -> Response {
    let code = match random_id() {
        Ok(code) => code,
        Err(error) => return problem(StatusCode::INTERNAL_SERVER_ERROR, error),
    };
    let (token, expires) = (bearer(&headers).to_owned(), Instant::now() + CODE_TTL);
    let mut codes = codes.0.lock();
    codes.push_front(SignInCode { code: code.clone(), token, expires });
    codes.truncate(MAX_CODES);
    Json(json!({"code": code})).into_response()
}

/// Exchanges a code, sent as the bearer credential, for the admin token.
pub(super) async fn redeem(State(codes): State<Arc<SignInCodes>>, headers: HeaderMap) -> Response {
    let mut codes = codes.0.lock();
    codes.retain(|known| Instant::now() < known.expires);
    let given = bearer(&headers).as_bytes();
    let at = codes.iter().position(|it| verify_slices_are_equal(it.code.as_bytes(), given).is_ok());
    match at.and_then(|at| codes.remove(at)) {
        Some(SignInCode { token, .. }) => {
            ([(header::CACHE_CONTROL, "no-store")], Json(json!({"token": token}))).into_response()
        }
        None => problem(
            StatusCode::UNAUTHORIZED,
            "This link was used already, or has expired. Run `mcpool dashboard` again.",
        ),
    }
}
