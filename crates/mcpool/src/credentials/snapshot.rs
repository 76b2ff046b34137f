//! The value of a credential at one time, ready to send.

use std::sync::Arc;

use http::{HeaderName, HeaderValue};

use super::now_ms;
use crate::config::TokenPlacement;
use crate::net::{AuthHeaders, Cause};

/// Secrets, and the headers that carry them.
#[derive(Default)]
pub(super) struct AuthMaterial {
    pub headers: Vec<(HeaderName, HeaderValue)>,
    secrets: Vec<String>,
}

impl AuthMaterial {
    /// One token, in the header that `placement` names. A token for a variable gets no header.
    pub fn from_token(token: &str, placement: &TokenPlacement) -> Result<Self, Cause> {
        let mut material = Self::default();
        match placement {
            TokenPlacement::Header { name, prefix } => {
                material.add_header(name.clone(), prefix, token)?
            }
            TokenPlacement::Variable(_) => material.secrets.push(token.to_owned()),
        }
        Ok(material)
    }

    pub fn add_header(
        &mut self,
        name: HeaderName,
        prefix: &str,
        secret: &str,
    ) -> Result<(), Cause> {
        let mut value = HeaderValue::try_from(format!("{prefix}{secret}")).map_err(|_| {
            Cause::NeedsLogin("its token has a character that HTTP forbids".to_owned())
        })?;
        value.set_sensitive(true);
        self.headers.push((name, value));
        self.secrets.push(secret.to_owned());
        Ok(())
    }
}

/// One immutable value of a credential. The default stands for no login: its serial and its login
/// id are empty.
#[derive(Default)]
pub(super) struct CredentialSnapshot {
    pub auth: Arc<AuthHeaders>,
    pub secrets: Vec<String>,
    /// The grant's login id. Empty for a token that no person logged in for.
    pub login_id: String,
    /// When renewal is due, in milliseconds since 1970.
    renew_at: Option<u64>,
}

impl CredentialSnapshot {
    pub fn new(
        AuthMaterial { headers, secrets }: AuthMaterial,
        serial: String,
        login_id: String,
        renew_at: Option<u64>,
    ) -> Self {
        Self { auth: Arc::new(AuthHeaders { headers, serial }), secrets, login_id, renew_at }
    }

    /// Identifies this value: every renewal changes it.
    pub fn serial(&self) -> &str {
        &self.auth.serial
    }

    pub fn needs_renewal(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= now_ms())
    }
}
