//! `/v1/config/secrets`: the stored values of the config's variables. A value is never read back.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::JsonBody;
use crate::admin::api::operation::Operation;
use crate::admin::api::routes::status::{NodeRequest, on_other_nodes};

/// The greatest size of a value. A private key with its certificate chain fits.
const MAX_VALUE_BYTES: usize = 64 * 1024;
const MAX_NAME_BYTES: usize = 256;

#[derive(Serialize, JsonSchema)]
#[schemars(title = "SecretNames")]
struct SecretNames {
    /// In alphabetical order.
    secrets: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "SecretValue")]
struct SecretValue {
    /// What `${NAME}` stands for.
    value: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "SecretChanged")]
struct SecretChanged {
    /// The secret's name.
    name: String,
    /// The other nodes that have not taken the change up.
    warnings: Vec<String>,
}

pub(super) fn operations() -> Vec<Operation> {
    const ONE: &str = "/v1/config/secrets/{name}";
    vec![
        Operation::new("listSecrets", Method::GET, "/v1/config/secrets", "Name the stored secrets")
            .response::<SecretNames>(200)
            .handler(list),
        Operation::new("putSecret", Method::PUT, ONE, "Store the value of a variable")
            .body::<SecretValue>()
            .response::<SecretChanged>(200)
            .handler(put),
        Operation::new("deleteSecret", Method::DELETE, ONE, "Forget a stored secret")
            .response::<SecretChanged>(200)
            .handler(delete),
    ]
}

async fn list(State(state): State<Arc<ApiState>>) -> ApiResult<Json<SecretNames>> {
    Ok(Json(SecretNames { secrets: state.editor()?.secret_names().await? }))
}

async fn put(
    State(state): State<Arc<ApiState>>,
    Path(name): Path<String>,
    body: JsonBody,
) -> ApiResult<Json<SecretChanged>> {
    // The parser's own error could quote the value.
    let SecretValue { value } =
        body.read().map_err(|_| ApiError::invalid(r#"send {"value": "…"}"#))?;
    if value.len() > MAX_VALUE_BYTES || name.len() > MAX_NAME_BYTES {
        return Err(ApiError::invalid(format_args!(
            "a secret may have at most {MAX_VALUE_BYTES} bytes, and its name {MAX_NAME_BYTES}"
        )));
    }
    change(&state, name, Some(&value)).await
}

async fn delete(
    State(state): State<Arc<ApiState>>,
    Path(name): Path<String>,
) -> ApiResult<Json<SecretChanged>> {
    change(&state, name, None).await
}

/// The nodes of a cluster share their secrets, but read them only when they reload.
async fn change(
    state: &ApiState,
    name: String,
    value: Option<&str>,
) -> ApiResult<Json<SecretChanged>> {
    state.editor()?.set_secret(&name, value).await?;
    Ok(Json(SecretChanged { name, warnings: on_other_nodes(state, &NodeRequest::Reload).await }))
}
