//! A person logging in to a server, or out.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::time::Instant;

use super::grant::Grant;
use super::oauth::{
    self, DeviceAuthorization, OAuthContext, PendingAuthorization, RedirectKind, RedirectParams,
    Registration,
};
use super::{Account, LoginError, hosted, loopback};
use crate::base::deadline::timeout_at;
use crate::config::OAuthFlow;

const MAX_SECRET_BYTES: usize = 16 * 1024;

/// What the person has to do to finish a [`Login`].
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

/// What a [`Login`] is waiting for.
enum LoginStage {
    /// The browser's redirect. Without a `listener`, the redirect goes to another machine or route.
    Browser {
        pending: Box<PendingAuthorization>,
        listener: Option<TcpListener>,
    },
    Device(Box<DeviceAuthorization>),
    Secret,
    Done,
}

/// A login that is under way. Until it succeeds, the previous login stays in force.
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
    stage: LoginStage,
    deadline: Instant,
}

impl Account {
    /// Deletes the grant and asks its issuer to revoke it. Returns whether there was a grant.
    pub(crate) async fn log_out(self: &Arc<Self>) -> Result<bool, LoginError> {
        let Some(grant) = self.replace_grant(None).await? else { return Ok(false) };
        Box::pin(oauth::revoke(self, &grant)).await;
        Ok(true)
    }

    /// Stores the secret of a server with `auth: secret`.
    pub(crate) async fn store_secret(self: &Arc<Self>, secret: &str) -> Result<(), LoginError> {
        if !self.takes_secret() {
            let server = &self.owner().server;
            return Err(LoginError::Settings(format!(
                "the server {server:?} takes no secret; give it `auth: secret`"
            )));
        }
        let secret = secret.trim();
        if secret.is_empty() || secret.len() > MAX_SECRET_BYTES || secret.contains(char::is_control)
        {
            return Err(LoginError::Input(format!(
                "a secret is one line of 1 to {MAX_SECRET_BYTES} bytes"
            )));
        }
        self.replace_grant(Some(Grant::from_secret(secret)?)).await.map(drop)
    }
}

impl Login {
    /// Starts a login of the kind that the server's settings and `options` call for.
    pub(crate) fn begin(
        account: Arc<Account>,
        options: LoginOptions,
    ) -> BoxFuture<'static, Result<Self, LoginError>> {
        Box::pin(async move {
            let login = |step, stage, limit: Duration| Self {
                account: account.clone(),
                step,
                stage,
                deadline: Instant::now() + limit,
            };
            if account.takes_secret() {
                return Ok(login(LoginStep::GiveSecret, LoginStage::Secret, Duration::ZERO));
            }
            let context = OAuthContext::new(&account)?;
            let settings = context.settings;
            if settings.flow == OAuthFlow::ClientCredentials {
                oauth::renew(&account, account.load_grant().await?).await?;
                account.login_store().notify_changed(account.key()).await;
                return Ok(login(LoginStep::Done, LoginStage::Done, Duration::ZERO));
            }
            let discovery = oauth::discover(context).await?;
            let hosted_uri = options.redirect_uri.as_deref();
            if options.is_device || (settings.flow == OAuthFlow::Device && hosted_uri.is_none()) {
                let device = DeviceAuthorization::begin(context, discovery).await?;
                let step = LoginStep::EnterCode {
                    url: device.url.clone(),
                    code: device.user_code.clone(),
                };
                return Ok(login(step, LoginStage::Device(Box::new(device)), settings.timeout));
            }
            let kind = hosted_uri.map_or(RedirectKind::Loopback, RedirectKind::Hosted);
            let stored = Registration::take(context, &discovery, kind).await;
            let (redirect_uri, listener) = match hosted_uri {
                Some(uri) => (uri.to_owned(), None),
                None => {
                    loopback::listen(settings, stored.as_ref().map(|it| &*it.redirect_uri)).await?
                }
            };
            let (url, pending) =
                PendingAuthorization::begin(context, discovery, kind, &redirect_uri, stored)
                    .await?;
            if hosted_uri.is_some() {
                hosted::save_pending(&account, &pending, settings.timeout).await?;
            }
            let stage = LoginStage::Browser { pending: Box::new(pending), listener };
            Ok(login(LoginStep::Visit { url }, stage, settings.timeout))
        })
    }

    /// What the person has to do.
    pub fn step(&self) -> &LoginStep {
        &self.step
    }

    /// Waits until the person has done the [`step`](Self::step) and the token is stored, for at
    /// most `oauth.timeout`. Upstreams that were waiting for the login then connect.
    pub async fn wait(&self) -> Result<(), LoginError> {
        match &self.stage {
            LoginStage::Browser { pending, listener } => {
                let visit = async {
                    match listener {
                        Some(listener) => loopback::accept(listener, pending).await,
                        None => std::future::pending().await,
                    }
                };
                let (redirect, browser) =
                    timeout_at(self.deadline, visit).await.map_err(|_| LoginError::Expired)?;
                let outcome = Box::pin(pending.finish(self.oauth()?, &redirect)).await;
                loopback::respond(browser, &outcome).await;
                outcome
            }
            LoginStage::Device(device) => {
                let polling = Box::pin(device.finish(self.oauth()?));
                timeout_at(self.deadline, polling).await.map_err(|_| LoginError::Expired)?
            }
            LoginStage::Secret => Err(LoginError::Input("this login needs a secret".to_owned())),
            LoginStage::Done => Ok(()),
        }
    }

    /// Finishes with what the person gave: the address that the browser was sent to, or the secret.
    pub async fn finish(&self, given: &str) -> Result<(), LoginError> {
        match &self.stage {
            LoginStage::Browser { .. } if Instant::now() > self.deadline => {
                Err(LoginError::Expired)
            }
            LoginStage::Browser { pending, .. } => {
                Box::pin(pending.finish(self.oauth()?, &RedirectParams::parse(given))).await
            }
            LoginStage::Secret => self.account.store_secret(given).await,
            LoginStage::Device(_) => {
                Err(LoginError::Input("enter the code on the page instead".to_owned()))
            }
            LoginStage::Done => Ok(()),
        }
    }

    fn oauth(&self) -> Result<OAuthContext<'_>, LoginError> {
        OAuthContext::new(&self.account)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login")
            .field("server", &self.account.owner().server)
            .finish_non_exhaustive()
    }
}
