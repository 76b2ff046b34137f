//! A handle on an agent, its events and its logins.

use std::sync::Arc;
use std::time::Duration;

use mcpool::{Event, LoginOptions, LoginStep, Request, ServerConfig};
use pyo3::prelude::*;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::Raised;
use crate::operation::Operation;
use crate::runtime::Guarded;
use crate::toolset::Toolset;
use crate::values::Output;

#[pyclass(frozen, module = "mcpool._native")]
pub struct Agent(pub Guarded<mcpool::Agent>);

/// The server, timeout in seconds and `_meta` of a request.
struct RequestOptions(Option<String>, Option<Duration>, Option<Box<RawValue>>);

impl RequestOptions {
    fn apply<T>(self, request: Request<T>) -> Request<T> {
        let request = self.0.into_iter().fold(request, Request::server);
        let request = self.1.into_iter().fold(request, Request::timeout);
        self.2.into_iter().fold(request, Request::meta)
    }
}

pub fn server_config(name: &str, entry: &str) -> Result<ServerConfig, Raised> {
    Ok(ServerConfig::from_json(name, &serde_json::from_str(entry)?)?)
}

impl Agent {
    fn operation<T: Into<Output>, F>(
        &self,
        work: impl FnOnce(mcpool::Agent) -> F,
    ) -> PyResult<Operation>
    where
        F: Future<Output = Result<T, Raised>> + Send + 'static,
    {
        Ok(Operation::new(self.0.owner(), work(self.0.get()?.clone())))
    }
}

#[pymethods]
impl Agent {
    /// The same agent for another user, another session, or both.
    fn scoped(&self, user: Option<&str>, session: Option<&str>) -> PyResult<Self> {
        let agent = user.into_iter().fold(self.0.get()?.clone(), |it, user| it.for_user(user));
        let agent = session.into_iter().fold(agent, |it, session| it.for_session(session));
        Ok(Self(self.0.owner().guard(agent)))
    }

    /// A request for a `tool`, a `prompt` or a `resource`. `arguments` and `meta` are JSON.
    fn request(
        &self,
        kind: &str,
        name: String,
        arguments: String,
        server: Option<String>,
        timeout: Option<f64>,
        meta: Option<String>,
    ) -> PyResult<Operation> {
        let agent = self.0.get()?.clone();
        let raw = |text| RawValue::from_string(text).map_err(Raised::from);
        let seconds = |it: f64| match it >= 0.0 {
            true => Ok(Duration::try_from_secs_f64(it).unwrap_or(Duration::MAX)),
            false => Err(Raised::invalid("`timeout` must be a number of seconds, 0 or more")),
        };
        let (timeout, meta) = (timeout.map(seconds).transpose()?, meta.map(raw).transpose()?);
        let (options, arguments) = (RequestOptions(server, timeout, meta), raw(arguments)?);
        let (is_tool, is_prompt) = (kind == "tool", kind == "prompt");
        Ok(Operation::linked(self.0.owner(), move |link| {
            let agent = agent.with_handlers(link.handlers());
            async move {
                Ok(if is_tool {
                    Output::Result(options.apply(agent.call(name, arguments)).await?)
                } else if is_prompt {
                    Output::Json(
                        options.apply(agent.get_prompt(name, arguments)).await?.json().into(),
                    )
                } else {
                    Output::Json(options.apply(agent.read_resource(name)).await?.json().into())
                })
            }
        }))
    }

    /// Lists `tools`, `resources`, `templates` or `prompts`.
    fn list(&self, kind: String) -> PyResult<Operation> {
        self.operation(|agent| async move {
            agent.warm()?;
            Ok(match &*kind {
                "tools" => Output::from(agent.list_tools().await),
                "resources" => agent.list_resources().await.into(),
                "templates" => agent.list_resource_templates().await.into(),
                _ => agent.list_prompts().await.into(),
            })
        })
    }

    fn toolset(&self, options: &str) -> PyResult<Operation> {
        Ok(Toolset::make(self.0.get()?, self.0.owner(), options)?)
    }

    fn status(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.0.with(py, |agent| Ok(serde_json::to_string(&agent.status())?))?)
    }

    fn events(&self, py: Python<'_>) -> PyResult<Events> {
        let events = self.0.with(py, |agent| Ok(agent.events()))?;
        Ok(Events(self.0.owner().guard(Arc::new(events.into()))))
    }

    fn warm(&self, py: Python<'_>) -> PyResult<()> {
        Ok(self.0.with(py, |agent| Ok(agent.warm()?))?)
    }

    fn end_session(&self, py: Python<'_>) -> PyResult<()> {
        let end = |agent: &mcpool::Agent| {
            agent.end_session();
            Ok(())
        };
        Ok(self.0.with(py, end)?)
    }

    fn reconnect(&self, py: Python<'_>, server: &str) -> PyResult<()> {
        Ok(self.0.with(py, |agent| Ok(agent.reconnect(server)?))?)
    }

    fn add_server(&self, py: Python<'_>, name: &str, entry: &str) -> PyResult<()> {
        Ok(self.0.with(py, |agent| Ok(agent.add_server(server_config(name, entry)?)?))?)
    }

    fn remove_server(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        Ok(self.0.with(py, |agent| Ok(agent.remove_server(name)?))?)
    }

    fn login(
        &self,
        server: String,
        device: bool,
        redirect_uri: Option<String>,
    ) -> PyResult<Operation> {
        let options =
            if device { LoginOptions::default().device() } else { LoginOptions::default() };
        let options = redirect_uri.into_iter().fold(options, LoginOptions::redirect_uri);
        let owner = self.0.owner().clone();
        self.operation(|agent| async move {
            let login = agent.login_with(&server, options).await?;
            Ok(Output::Login(Login(owner.guard(login.into()))))
        })
    }

    fn wait_for_search(&self) -> PyResult<Operation> {
        self.operation(|agent| async move { Ok(json!(agent.wait_for_search().await?)) })
    }

    fn logout(&self, server: String) -> PyResult<Operation> {
        self.operation(|agent| async move { Ok(json!(agent.logout(&server).await?)) })
    }
}

#[pyclass(frozen, module = "mcpool._native")]
pub struct Events(Guarded<Arc<tokio::sync::Mutex<mcpool::Events>>>);

#[pymethods]
impl Events {
    /// The next event, or `null` once the agent is gone.
    fn next(&self) -> PyResult<Operation> {
        let events = self.0.get_even_if_closed()?.clone();
        Ok(Operation::new(self.0.owner(), async move {
            let mut events = events.lock().await;
            while let Some(event) = events.recv().await {
                return Ok(match event {
                    Event::Server(status) => json!(["server", status]),
                    Event::ServerRemoved(name) => json!(["removed", name]),
                    Event::Tools { added, removed, changed, .. } => {
                        json!(["tools", [added, removed, changed]])
                    }
                    _ => continue,
                });
            }
            Ok(Value::Null)
        }))
    }
}

#[pyclass(frozen, module = "mcpool._native")]
pub struct Login(Guarded<Arc<mcpool::Login>>);

#[pymethods]
impl Login {
    /// The kind of the step, its page and its code.
    fn step(&self) -> PyResult<(&'static str, Option<&str>, Option<&str>)> {
        Ok(match self.0.get()?.step() {
            LoginStep::Visit { url, .. } => ("visit", Some(url), None),
            LoginStep::EnterCode { url, code, .. } => ("enter_code", Some(url), Some(code)),
            LoginStep::GiveSecret => ("give_secret", None, None),
            _ => ("done", None, None),
        })
    }

    /// Finishes the login with a pasted address or a secret, or without one waits for the person.
    fn finish(&self, given: Option<String>) -> PyResult<Operation> {
        let login = self.0.get()?.clone();
        Ok(Operation::new(self.0.owner(), async move {
            match given {
                Some(given) => Ok(login.finish(&given).await?),
                None => Ok(login.wait().await?),
            }
        }))
    }
}
