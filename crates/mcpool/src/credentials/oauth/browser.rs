//! The authorization code flow, with PKCE.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::registration::Registration;
use super::{Discovered, Issuer, Purpose};
use crate::credentials::{Account, LoginError};

/// A login that waits for the browser to come back.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::credentials) struct Pending {
    pub state: String,
    verifier: String,
    redirect_uri: String,
    scopes: Vec<String>,
    issuer: Issuer,
    /// What an `iss` in the redirect has to be, and whether there has to be one.
    expected_iss: Option<String>,
    needs_iss: bool,
    registration: Option<Registration>,
}

/// The query with which the browser came back.
pub(in crate::credentials) struct Redirect(Vec<(String, String)>);

impl Redirect {
    /// Takes the whole address, or its query alone.
    pub fn parse(text: &str) -> Self {
        let text = text.trim().trim_matches(['"', '\'']);
        let query = text.split_once('?').map_or(text, |(_, query)| query);
        let query = query.split('#').next().unwrap_or_default();
        Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|pair| pair.0 == name).map(|pair| &*pair.1)
    }
}

impl Pending {
    pub fn is_answered_by(&self, redirect: &Redirect) -> bool {
        let state = redirect.get("state").unwrap_or_default();
        aws_lc_rs::constant_time::verify_slices_are_equal(state.as_bytes(), self.state.as_bytes())
            .is_ok()
    }
}

impl Account {
    /// The page for the person to visit.
    pub(in crate::credentials) async fn begin_in_browser(
        &self,
        mut found: Discovered,
        purpose: Purpose<'_>,
        redirect_uri: &str,
        known: Option<Registration>,
    ) -> Result<(String, Pending), LoginError> {
        let (client, registration) = self.client(&found, purpose, redirect_uri, known).await?;
        let asked = self.authorization(&mut found, &client, redirect_uri).await?;
        let pending = Pending {
            state: asked.state,
            verifier: asked.verifier,
            redirect_uri: redirect_uri.to_owned(),
            issuer: found.issuer(client),
            expected_iss: found.published_issuer().map(Into::into),
            needs_iss: found.field("authorization_response_iss_parameter_supported") == true,
            scopes: found.scopes,
            registration,
        };
        Ok((asked.url.into(), pending))
    }

    pub(in crate::credentials) async fn finish_in_browser(
        self: &Arc<Self>,
        pending: &Pending,
        redirect: &Redirect,
    ) -> Result<(), LoginError> {
        if !pending.is_answered_by(redirect) {
            return Err(LoginError::Input(
                "that address does not belong to this login; paste the whole address that the browser was sent to".to_owned(),
            ));
        }
        // RFC 9207. It comes first, since not even the error of a forged answer may be shown.
        let is_forged = match (redirect.get("iss"), &pending.expected_iss) {
            (Some(named), Some(expected)) => named != expected,
            (named, _) => named.is_none() && pending.needs_iss,
        };
        if is_forged {
            return Err(LoginError::Protocol(format!(
                "the answer is not marked as coming from {}, so its code was not used",
                self.quote(&pending.issuer.name, &[])
            )));
        }
        let Some(code) = redirect.get("code").filter(|_| redirect.get("error").is_none()) else {
            return Err(LoginError::Refused {
                code: self.quote(redirect.get("error").unwrap_or("no code"), &[]),
                reason: self.quote(redirect.get("error_description").unwrap_or_default(), &[]),
            });
        };
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &pending.verifier),
            ("redirect_uri", &pending.redirect_uri),
        ];
        let grant = self.token(&pending.issuer, &form, &pending.scopes, None).await?;
        self.keep_registration(pending.registration.as_ref()).await;
        self.replace(Some(grant)).await.map(drop)
    }
}
