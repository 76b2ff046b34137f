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
use mcpool::internal::random_id;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::problem;
use crate::Shared;

/// Time enough for a browser to start, or for a link to be copied to one.
const LIFE: Duration = Duration::from_secs(120);
const MAX_CODES: usize = 16;

#[derive(Default)]
pub(crate) struct Codes(Mutex<VecDeque<Code>>);

struct Code {
    code: String,
    token: String,
    expires: Instant,
}

fn bearer(headers: &HeaderMap) -> &str {
    let credential = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    credential.and_then(|it| it.split_once(' ')).map_or("", |(_, token)| token.trim())
}

pub(super) async fn issue(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Response {
    let code = match random_id() {
        Ok(code) => code,
        Err(error) => return problem(StatusCode::INTERNAL_SERVER_ERROR, error),
    };
    let (token, expires) = (bearer(&headers).to_owned(), Instant::now() + LIFE);
    let mut codes = shared.sign_in_codes.0.lock();
    codes.push_front(Code { code: code.clone(), token, expires });
    codes.truncate(MAX_CODES);
    Json(json!({"code": code})).into_response()
}

/// The code comes as the bearer credential.
pub(super) async fn redeem(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Response {
    let mut codes = shared.sign_in_codes.0.lock();
    codes.retain(|known| Instant::now() < known.expires);
    let given = bearer(&headers).as_bytes();
    let at = codes.iter().position(|it| verify_slices_are_equal(it.code.as_bytes(), given).is_ok());
    match at.and_then(|at| codes.remove(at)) {
        Some(Code { token, .. }) => {
            ([(header::CACHE_CONTROL, "no-store")], Json(json!({"token": token}))).into_response()
        }
        None => problem(
            StatusCode::UNAUTHORIZED,
            "This link was used already, or has expired. Run `mcpool dashboard` again.",
        ),
    }
}
