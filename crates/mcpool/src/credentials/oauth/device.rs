//! The device flow (RFC 8628), for a machine that no browser can reach.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::registration::Registration;
use super::{Discovered, Issuer, Purpose};
use crate::credentials::{Account, LoginError};

pub(super) const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The RFC's default pause between polls, and what `slow_down` adds to it.
const PAUSE: Duration = Duration::from_secs(5);

pub(in crate::credentials) struct DeviceCode {
    pub url: String,
    pub user_code: String,
    device_code: String,
    pause: Duration,
    scopes: Vec<String>,
    issuer: Issuer,
    registration: Option<Registration>,
}

impl Account {
    pub(in crate::credentials) async fn begin_on_device(
        &self,
        found: Discovered,
    ) -> Result<DeviceCode, LoginError> {
        let endpoint = found.field("device_authorization_endpoint").as_str().ok_or_else(|| {
            let reason = "the authorization server has no device flow; log in with a browser";
            LoginError::Settings(reason.to_owned())
        })?;
        let known = self.take_registration(&found, Purpose::Device).await;
        let (client, registration) = self.client(&found, Purpose::Device, "", known).await?;
        let issuer = found.issuer(client);
        let form = [("scope", &*found.scopes.join(" ")), ("resource", &issuer.resource)];
        let answer = self.post_form(&issuer, endpoint, &form).await?;
        let text = |names: &[&str]| {
            names.iter().find_map(|name| answer[*name].as_str()).ok_or_else(|| {
                LoginError::Protocol(format!("the authorization server gave no `{}`", names[0]))
            })
        };
        let url = text(&["verification_uri_complete", "verification_uri", "verification_url"])?;
        Ok(DeviceCode {
            url: self.endpoint(url)?.into(),
            user_code: self.quote(text(&["user_code"])?, &[]),
            device_code: text(&["device_code"])?.to_owned(),
            pause: answer["interval"]
                .as_u64()
                .map_or(PAUSE, |it| Duration::from_secs(it.clamp(1, 60))),
            scopes: found.scopes,
            issuer,
            registration,
        })
    }

    /// Polls until the person has decided. The caller bounds the time.
    pub(in crate::credentials) async fn finish_on_device(
        self: &Arc<Self>,
        device: &DeviceCode,
    ) -> Result<(), LoginError> {
        let form = [("grant_type", DEVICE_GRANT), ("device_code", &device.device_code)];
        let mut pause = device.pause;
        let grant = loop {
            sleep(pause).await;
            match self.token(&device.issuer, &form, &device.scopes, None).await {
                Err(LoginError::Refused { code, .. }) if code == "authorization_pending" => {}
                Err(LoginError::Refused { code, .. }) if code == "slow_down" => pause += PAUSE,
                Err(LoginError::Refused { code, .. }) if code == "expired_token" => {
                    return Err(LoginError::Expired);
                }
                Err(LoginError::Unreachable(_)) => pause += PAUSE,
                outcome => break outcome?,
            }
        };
        self.keep_registration(device.registration.as_ref()).await;
        self.replace(Some(grant)).await.map(drop)
    }
}
