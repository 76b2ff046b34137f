//! Listing an agent's tools and calling them from this process.

use std::fmt;

use mcpool_wire::json::Object;
use mcpool_wire::{Kind, Message, Method};
use serde::Serialize;
use serde_json::Value;

use super::Agent;
use crate::base::error::{Error, Failure, FailureKind};
use crate::base::tool_result::ToolResult;
use crate::base::workers::Job;
use crate::caller::{Caller, Client};
use crate::catalog::{Listed, Tool};
use crate::pool::local_caller::LocalCaller;
use crate::pool::route::Route;
use crate::upstream::ListKind;

impl Agent {
    /// The tools of all servers, in a stable order. A server that is down keeps its tools listed.
    pub async fn list_tools(&self) -> Vec<Tool> {
        let Ok(catalog) = self.catalog(Some(ListKind::Tools)).await else { return Vec::new() };
        let is_large = catalog.is_large();
        let list = move || {
            let entries = catalog.entries(ListKind::Tools).iter();
            entries.map(|entry| Tool::new(&catalog, entry)).collect()
        };
        Job::Catalog.run_if(is_large, list).await
    }

    /// Calls a tool of `server`, by the server's own name for it. Dropping the future cancels the
    /// call.
    ///
    /// A result that reports the tool's own failure is `Ok`; see [`ToolResult::is_error`].
    pub async fn call_tool(
        &self,
        server: &str,
        tool: &str,
        arguments: impl Serialize,
    ) -> Result<ToolResult, Error> {
        self.call(tool, arguments).server(server).await
    }

    /// The resources of all servers, in a stable order.
    pub async fn list_resources(&self) -> Vec<Listed> {
        self.list(ListKind::Resources).await
    }

    /// The resource templates of all servers, in a stable order.
    pub async fn list_resource_templates(&self) -> Vec<Listed> {
        self.list(ListKind::Templates).await
    }

    /// The prompts of all servers, in a stable order.
    pub async fn list_prompts(&self) -> Vec<Listed> {
        self.list(ListKind::Prompts).await
    }

    async fn list(&self, kind: ListKind) -> Vec<Listed> {
        let Ok(catalog) = self.catalog(Some(kind)).await else { return Vec::new() };
        let is_large = catalog.is_large();
        let list = move || {
            catalog.entries(kind).iter().map(|it| Listed::new(&catalog, kind, it)).collect()
        };
        Job::Catalog.run_if(is_large, list).await
    }

    /// `text`, if it is one JSON object within the limits. `null` counts as an empty one.
    #[doc(hidden)]
    pub fn checked_object<'a>(&self, text: &'a [u8], what: &str) -> Result<&'a [u8], Error> {
        let bounds = self.pool.registry.deps.io.bounds();
        let text = if text == b"null" { b"{}" } else { text.trim_ascii() };
        if text.len() > bounds.bytes {
            let message = mcpool_wire::WireError::TooLarge(bounds.bytes).to_string();
            return Err(Failure::new(FailureKind::TooLarge, message).into());
        }
        let invalid = |reason: &dyn fmt::Display| {
            Error::InvalidRequest(format!("{what} cannot be sent: {reason}"))
        };
        mcpool_wire::json::validate(text, bounds.depth).map_err(|error| invalid(&error))?;
        match mcpool_wire::json::is_object(text) {
            true => Ok(text),
            false => Err(invalid(&"they must be a JSON object")),
        }
    }

    /// A client of this handle's user that takes no questions.
    #[doc(hidden)]
    pub fn plain_client(&self) -> Client {
        Client { principal: self.principal.clone(), ..Client::plain(self.scope.user.clone()) }
    }

    /// Calls the tool at `route` for `caller`. `arguments` is JSON text.
    #[doc(hidden)]
    pub async fn call_routed(
        &self,
        route: &Route,
        arguments: &[u8],
        caller: &dyn Caller,
    ) -> Result<ToolResult, Error> {
        let arguments = self.checked_object(arguments, "the arguments")?;
        let params = Object::new().text("name", route.name()).raw("arguments", arguments).finish();
        self.request_routed(route, Method::CallTool, &params, caller).await
    }

    /// Sends any request along `route`, and turns a JSON-RPC error into [`Error::Server`].
    #[doc(hidden)]
    pub async fn request_routed(
        &self,
        route: &Route,
        method: Method,
        params: &[u8],
        caller: &dyn Caller,
    ) -> Result<ToolResult, Error> {
        let request =
            Message::from_frame(mcpool_wire::request(b"0", method, params)).map_err(|error| {
                Error::InvalidRequest(format!("the arguments cannot be sent: {error}"))
            })?;
        let reply = route.send(&request, caller).await?.message;
        match reply.kind() {
            Kind::Result => Ok(ToolResult::new(&reply, route.handle.upstream.redactor())),
            _ => {
                let error = mcpool_wire::RpcError::of(&reply);
                Err(Error::Server {
                    code: error.code,
                    message: route.handle.upstream.sanitize(&error.message),
                    data: error.data.map(|data| redacted_json(route, &data)),
                })
            }
        }
    }

    /// Calls a tool, with this handle's handlers. `arguments` is JSON text.
    #[doc(hidden)]
    pub async fn call_with_handlers(
        &self,
        route: &Route,
        arguments: &[u8],
        call_id: Option<&str>,
    ) -> Result<ToolResult, Error> {
        let local = LocalCaller::new(self, route, route.name(), arguments, call_id);
        self.call_routed(route, arguments, &local).await
    }

    /// Reads a resource or gets a prompt, on behalf of the utility tool `tool`.
    pub(crate) async fn request_with_handlers(
        &self,
        route: &Route,
        method: Method,
        tool: &str,
        params: &Value,
        call_id: Option<&str>,
    ) -> Result<ToolResult, Error> {
        let params = params.to_string().into_bytes();
        let local = LocalCaller::new(self, route, tool, &params, call_id);
        self.request_routed(&route.clone().for_utility(), method, &params, &local).await
    }
}

/// JSON text without the server's secrets. Text that has none stays as it is.
fn redacted_json(route: &Route, text: &[u8]) -> String {
    let redacted = route.redact(&String::from_utf8_lossy(text));
    match serde_json::from_str::<serde::de::IgnoredAny>(&redacted) {
        // A secret that is a number, or that ends at a quote, leaves no JSON behind.
        Err(_) if redacted.as_bytes() != text => Value::from(redacted).to_string(),
        _ => redacted,
    }
}
