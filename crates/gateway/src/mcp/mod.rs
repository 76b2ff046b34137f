//! MCP as a server speaks it, in both eras, whatever the transport.

mod awaiting;
mod bridge;
mod intake;
mod line;
mod listen;
mod lists;
mod login_link;
pub(crate) mod modern;
mod observe;
mod outlet;
mod passport;
mod peer;
mod relay;
mod session;
mod sessions;
mod tasks;
mod tickets;
mod translate;

use std::sync::Arc;

use http::HeaderMap;
use mcpool::internal::{Client, ListKind};
use mcpool::{Failure, FailureKind};
use mcpool_wire::json::Object;
use mcpool_wire::{Era, Frame, Key, LogLevel, Message, Method, RpcError, code};

pub(crate) use self::awaiting::{Awaiting, Form};
pub(crate) use self::intake::{Work, refusal};
pub(crate) use self::outlet::{Outlet, Reader};
pub(crate) use self::passport::Passport;
pub(crate) use self::peer::asker_of;
use self::session::Greeted;
pub(crate) use self::session::{Name, Session};
pub(crate) use self::sessions::{OpenError, Sessions};
pub(crate) use self::tasks::Tasks;
pub(crate) use self::tickets::{Tickets, badge_in};
use crate::Shared;
use crate::auth::Access;

/// The reply to one request.
pub(crate) struct Response {
    pub frame: Frame,
    /// Set for an error, since HTTP tells some apart by status.
    pub error_code: Option<i64>,
    pub is_tool_error: bool,
}

impl Response {
    pub fn error(error: &RpcError, id: &[u8]) -> Self {
        Self { error_code: Some(error.code), ..error.reply(id).into() }
    }
}

impl From<Frame> for Response {
    fn from(frame: Frame) -> Self {
        Self { frame, error_code: None, is_tool_error: false }
    }
}

/// Why a request gets no result from a server.
pub(crate) enum Refusal {
    /// A fault of protocol.
    Rpc(RpcError),
    /// mcpool failed the call.
    Failed(Failure),
}

impl From<RpcError> for Refusal {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<mcpool::Error> for Refusal {
    fn from(error: mcpool::Error) -> Self {
        match error {
            mcpool::Error::Failed(failure) => Self::Failed(failure),
            other => Self::Rpc(RpcError::invalid_params(other.to_string())),
        }
    }
}

type Outcome = Result<Response, Refusal>;

/// One request, and all that is known of who sent it.
#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub shared: &'a Arc<Shared>,
    pub access: &'a Access,
    pub session: Option<&'a Session>,
    /// Set for a legacy client.
    pub greeted: Option<&'a Greeted>,
    pub request: &'a Message,
    pub client: &'a Client,
    /// Takes what comes before the response.
    pub outlet: &'a Arc<Outlet>,
    /// Set for a modern request over HTTP.
    pub headers: Option<&'a HeaderMap>,
}

impl Exchange<'_> {
    pub async fn respond(self) -> Response {
        let work = std::pin::pin!(async {
            match self.request.method() {
                Method::CallTool => self.relay_named(ListKind::Tools).await,
                // Boxed, so that the rarer methods do not make every call's future large.
                _ => Box::pin(self.dispatch()).await,
            }
        });
        let outcome = self.access.while_alive(work).await.unwrap_or_else(|ended| Err(ended.into()));
        let outcome = match outcome {
            Err(Refusal::Failed(failure)) if failure.kind() == FailureKind::NeedsLogin => {
                let linked = login_link::with_link(self.shared, &self.access.agent, failure);
                Err(futures_util::FutureExt::boxed(linked).await.into())
            }
            outcome => outcome,
        };
        let held = outcome.and_then(|response| {
            let over_budget = || Failure::new(FailureKind::TooLarge, "The call ran, but large messages that clients have not read have used up limits.buffered_bytes.");
            Ok(Response { frame: self.shared.budget.hold(response.frame).ok_or_else(over_budget)?, ..response })
        });
        held.unwrap_or_else(|refusal| match refusal {
            Refusal::Rpc(error) => Response::error(&error, self.request.id()),
            Refusal::Failed(failure) => {
                Awaiting::of(self.request, self.client.era).failed(&failure)
            }
        })
    }

    async fn dispatch(self) -> Outcome {
        let is_modern = self.client.era == Era::Modern;
        match (self.request.method(), self.greeted) {
            (Method::ListTools, _) => self.list(ListKind::Tools).await,
            (Method::ListPrompts, _) => self.list(ListKind::Prompts).await,
            (Method::ListResources, _) => self.list(ListKind::Resources).await,
            (Method::ListTemplates, _) => self.list(ListKind::Templates).await,
            (Method::GetPrompt, _) => self.relay_named(ListKind::Prompts).await,
            (Method::ReadResource, _) => self.read_resource().await,
            (Method::Complete, _) => self.complete().await,
            (Method::GetTask | Method::CancelTask, _) | (Method::TaskResult, Some(_)) => {
                self.relay_task().await
            }
            (Method::UpdateTask, _) if is_modern => self.relay_task().await,
            (Method::ListTasks, Some(_)) => self.list_tasks().await,
            (Method::Discover, _) if is_modern => self.discover().await,
            (Method::Listen, _) if is_modern => self.listen().await,
            (Method::Initialize, Some(greeted)) => self.initialize(greeted).await,
            (Method::Ping, _) if !is_modern => Ok(self.result(Object::new())),
            (Method::Subscribe, Some(greeted)) => {
                self.subscribe(&greeted.watch, &self.required(Key::Uri)?).await?;
                Ok(self.result(Object::new()))
            }
            (Method::Unsubscribe, Some(greeted)) => {
                greeted.watch.unsubscribe(&self.required(Key::Uri)?);
                Ok(self.result(Object::new()))
            }
            (Method::SetLevel, Some(greeted)) => {
                let level = LogLevel::of(self.request).ok_or_else(modern::unknown_level)?;
                *greeted.peer.log_level.lock() = Some(level);
                greeted.watch.set_log_level(level).await;
                Ok(self.result(Object::new()))
            }
            _ => Err(RpcError::new(
                code::METHOD_NOT_FOUND,
                format!("Method not found in the {} era.", self.client.era.name()),
            )
            .into()),
        }
    }

    fn required(&self, key: Key) -> Result<std::borrow::Cow<'_, str>, RpcError> {
        self.request.text(key).ok_or_else(|| {
            RpcError::invalid_params(format!(
                "The request needs a string in params.{}.",
                key.name()
            ))
        })
    }

    /// A result of mcpool's own.
    fn result(&self, members: Object) -> Response {
        let result_type = (self.client.era == Era::Modern).then_some("\"complete\"");
        mcpool_wire::result(self.request.id(), &members.maybe("resultType", result_type).finish())
            .into()
    }
}
