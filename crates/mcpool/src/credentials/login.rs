//! A person logging in to a server, or out.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};

use super::account::Grant;
use super::oauth::{DeviceCode, Pending, Purpose, Redirect};
use super::{Account, LoginError, loopback};
use crate::config::OAuthFlow;

const SECRET_BYTES: usize = 16 * 1024;

/// What a [`Login`] needs of the person.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoginStep {
    /// Open this page. Then [`Login::wait`] for the browser to come back, or give
    /// [`Login::finish`] the address that it was sent to.
    #[non_exhaustive]
    Visit {
        /// An `http` or `https` URL.
        url: String,
    },
    /// Open this page on any device and enter the code there, while [`Login::wait`] runs.
    #[non_exhaustive]
    EnterCode {
        /// An `http` or `https` URL.
        url: String,
        /// What to enter.
        code: String,
    },
    /// Give [`Login::finish`] the secret.
    GiveSecret,
    /// Nothing: the client has logged in with its own credentials.
    Done,
}

/// How to log in, where that differs from the server's settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LoginOptions {
    is_device: bool,
    redirect_uri: Option<String>,
}

impl LoginOptions {
    /// Uses the device flow.
    pub fn device(self) -> Self {
        Self { is_device: true, ..self }
    }

    /// Sends the browser back to a route of the host's own, which passes the address on to
    /// [`Pool::finish_login`](crate::Pool::finish_login), in any process that shares the store.
    pub fn redirect_uri(self, uri: impl Into<String>) -> Self {
        Self { redirect_uri: Some(uri.into()), ..self }
    }
}

enum Stage {
    Browser { pending: Box<Pending>, listener: Option<TcpListener> },
    Device(Box<DeviceCode>),
    Secret,
    Done,
}

/// A login that is under way. Until it succeeds, the one before it stays in force.
///
/// ```no_run
/// # async fn run(agent: mcpool::Agent) -> Result<(), mcpool::LoginError> {
/// let login = agent.login("tickets").await?;
/// if let mcpool::LoginStep::Visit { url, .. } = login.step() {
///     println!("Open {url}");
/// }
/// login.wait().await?;
/// # Ok(()) }
/// ```
pub struct Login {
    account: Arc<Account>,
    step: LoginStep,
    stage: Stage,
    deadline: Instant,
}

impl Account {
    /// Says whether there was a login.
    pub(crate) async fn log_out(self: &Arc<Self>) -> Result<bool, LoginError> {
        let Some(grant) = self.replace(None).await? else { return Ok(false) };
        Box::pin(self.revoke(&grant)).await;
        Ok(true)
    }

    pub(crate) async fn store_secret(self: &Arc<Self>, secret: &str) -> Result<(), LoginError> {
        if !self.takes_secret() {
            let server = &self.owner.server;
            return Err(LoginError::Settings(format!(
                "the server {server:?} takes no secret; give it `auth: secret`"
            )));
        }
        let secret = secret.trim();
        if secret.is_empty() || secret.len() > SECRET_BYTES || secret.contains(char::is_control) {
            return Err(LoginError::Input(format!(
                "a secret is one line of 1 to {SECRET_BYTES} bytes"
            )));
        }
        self.replace(Some(Grant::of_secret(secret)?)).await.map(drop)
    }
}

impl Login {
    pub(crate) async fn begin(
        account: Arc<Account>,
        options: LoginOptions,
    ) -> Result<Self, LoginError> {
        let login = |step, stage, limit: Duration| Self {
            account: account.clone(),
            step,
            stage,
            deadline: Instant::now() + limit,
        };
        if account.takes_secret() {
            return Ok(login(LoginStep::GiveSecret, Stage::Secret, Duration::ZERO));
        }
        let (oauth, _) = account.oauth()?;
        if oauth.flow == OAuthFlow::ClientCredentials {
            account.renew(account.load().await?).await?;
            account.login_store().changed(&account.key).await;
            return Ok(login(LoginStep::Done, Stage::Done, Duration::ZERO));
        }
        let found = account.discover().await?;
        if options.is_device || (oauth.flow == OAuthFlow::Device && options.redirect_uri.is_none())
        {
            let device = account.begin_on_device(found).await?;
            let step =
                LoginStep::EnterCode { url: device.url.clone(), code: device.user_code.clone() };
            return Ok(login(step, Stage::Device(Box::new(device)), oauth.timeout));
        }
        let purpose = options.redirect_uri.as_deref().map_or(Purpose::Loopback, Purpose::Hosted);
        let known = account.take_registration(&found, purpose).await;
        let (redirect_uri, listener) = match purpose {
            Purpose::Hosted(uri) => (uri.to_owned(), None),
            _ => loopback::listen(oauth, known.as_ref().map(|known| &*known.redirect_uri)).await?,
        };
        let (url, pending) = account.begin_in_browser(found, purpose, &redirect_uri, known).await?;
        if let Purpose::Hosted(_) = purpose {
            account.park(&pending, oauth.timeout).await?;
        }
        let stage = Stage::Browser { pending: Box::new(pending), listener };
        Ok(login(LoginStep::Visit { url }, stage, oauth.timeout))
    }

    /// What the person has to do.
    pub fn step(&self) -> &LoginStep {
        &self.step
    }

    /// Waits until the person has done it and the token is stored, for at most `oauth.timeout`.
    /// Upstreams that were waiting for the login then connect.
    pub async fn wait(&self) -> Result<(), LoginError> {
        match &self.stage {
            Stage::Browser { pending, listener } => {
                let visit = async {
                    match listener {
                        Some(listener) => loopback::accept(listener, pending).await,
                        None => std::future::pending().await,
                    }
                };
                let (redirect, browser) =
                    timeout_at(self.deadline, visit).await.map_err(|_| LoginError::Expired)?;
                let outcome = Box::pin(self.account.finish_in_browser(pending, &redirect)).await;
                loopback::report(browser, &outcome).await;
                outcome
            }
            Stage::Device(device) => {
                let polling = Box::pin(self.account.finish_on_device(device));
                timeout_at(self.deadline, polling).await.map_err(|_| LoginError::Expired)?
            }
            Stage::Secret => Err(LoginError::Input("this login needs a secret".to_owned())),
            Stage::Done => Ok(()),
        }
    }

    /// Finishes with what the person gave: the address that the browser was sent to, or the secret.
    pub async fn finish(&self, given: &str) -> Result<(), LoginError> {
        match &self.stage {
            Stage::Browser { .. } if Instant::now() > self.deadline => Err(LoginError::Expired),
            Stage::Browser { pending, .. } => {
                Box::pin(self.account.finish_in_browser(pending, &Redirect::parse(given))).await
            }
            Stage::Secret => self.account.store_secret(given).await,
            Stage::Device(_) => {
                Err(LoginError::Input("enter the code on the page instead".to_owned()))
            }
            Stage::Done => Ok(()),
        }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("server", &self.account.owner.server).finish_non_exhaustive()
    }
}
