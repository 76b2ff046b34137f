//! The device flow (RFC 8628), for a machine that no browser can reach.

use std::time::Duration;

use tokio::time::sleep;

use super::discovery::Discovery;
use super::registration::{DEVICE_GRANT, Registration, select_client};
use super::token::{post_form, request_token};
use super::{Issuer, OAuthContext, RedirectKind};
use crate::credentials::LoginError;

/// The RFC's default interval between polls, and what `slow_down` adds to it.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// A login that waits for a person to enter `user_code` at `url`.
pub(in crate::credentials) struct DeviceAuthorization {
    pub url: String,
    pub user_code: String,
    device_code: String,
    interval: Duration,
    scopes: Vec<String>,
    issuer: Issuer,
    /// The dynamic registration to store if the login succeeds.
    registration: Option<Registration>,
}

impl DeviceAuthorization {
    /// Asks the authorization server for a device code and a user code.
    pub async fn begin(
        context: OAuthContext<'_>,
        discovery: Discovery,
    ) -> Result<Self, LoginError> {
        let endpoint = discovery.metadata.field("device_authorization_endpoint").as_str();
        let endpoint = endpoint.ok_or_else(|| {
            let reason = "the authorization server has no device flow; log in with a browser";
            LoginError::Settings(reason.to_owned())
        })?;
        let stored = Registration::take(context, &discovery, RedirectKind::Device).await;
        let (client, registration) =
            select_client(context, &discovery, RedirectKind::Device, "", stored).await?;
        let issuer = discovery.issuer(client);
        let form = [("scope", &*discovery.scopes.join(" ")), ("resource", &issuer.resource)];
        let answer = post_form(context, &issuer, endpoint, &form).await?;
        let text = |names: &[&str]| {
            names.iter().find_map(|name| answer[*name].as_str()).ok_or_else(|| {
                LoginError::Protocol(format!("the authorization server gave no `{}`", names[0]))
            })
        };
        let url = text(&["verification_uri_complete", "verification_uri", "verification_url"])?;
        Ok(Self {
            url: context.validate_endpoint(url)?.into(),
            user_code: context.sanitize(text(&["user_code"])?),
            device_code: text(&["device_code"])?.to_owned(),
            interval: answer["interval"]
                .as_u64()
                .map_or(POLL_INTERVAL, |it| Duration::from_secs(it.clamp(1, 60))),
            scopes: discovery.scopes,
            issuer,
            registration,
        })
    }

    /// Polls until the person has decided, and stores the grant. The caller bounds the time.
    pub async fn finish(&self, context: OAuthContext<'_>) -> Result<(), LoginError> {
        let form = [("grant_type", DEVICE_GRANT), ("device_code", &self.device_code)];
        let mut interval = self.interval;
        let grant = loop {
            sleep(interval).await;
            match request_token(context, &self.issuer, &form, &self.scopes, None).await {
                Err(LoginError::Refused { code, .. }) if code == "authorization_pending" => {}
                Err(LoginError::Refused { code, .. }) if code == "slow_down" => {
                    interval += POLL_INTERVAL;
                }
                Err(LoginError::Refused { code, .. }) if code == "expired_token" => {
                    return Err(LoginError::Expired);
                }
                Err(LoginError::Unreachable(_)) => interval += POLL_INTERVAL,
                outcome => break outcome?,
            }
        };
        if let Some(registration) = &self.registration {
            registration.save(context).await;
        }
        context.account.replace_grant(Some(grant)).await.map(drop)
    }
}
