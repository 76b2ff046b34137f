//! The `auth` settings in force, which a reload of the config replaces.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use mcpool::Config;

use super::jwks::Issuer;
use super::settings::{AuthSettings, JwtSettings};

/// The entries of `auth.jwt`, each with its issuer's keys.
pub(super) type Issuers = Vec<(JwtSettings, Arc<Issuer>)>;

/// The current `auth` settings, and the JWT issuers that they name.
pub(crate) struct LiveSettings {
    settings: ArcSwap<AuthSettings>,
    issuers: ArcSwap<Issuers>,
}

impl LiveSettings {
    pub fn new(settings: AuthSettings) -> Self {
        Self {
            issuers: ArcSwap::from_pointee(issuers(&settings)),
            settings: ArcSwap::from_pointee(settings),
        }
    }

    pub fn load(&self) -> Guard<Arc<AuthSettings>> {
        self.settings.load()
    }

    pub(super) fn issuers(&self) -> Arc<Issuers> {
        self.issuers.load_full()
    }

    /// Reads the settings from `config`, and returns whether they changed. If the new settings are
    /// invalid, the old ones stay and every caller needs a credential.
    pub(super) fn reload(&self, config: &Config) -> bool {
        let old = self.settings.load();
        let settings = AuthSettings::read(config).unwrap_or_else(|fault| {
            tracing::error!(
                target: "mcpool_gateway::auth",
                "the earlier `auth` stays, and a credential is needed: {}",
                fault.summary()
            );
            AuthSettings { is_enabled: true, ..AuthSettings::clone(&old) }
        });
        if settings.jwt != old.jwt {
            self.issuers.store(Arc::new(issuers(&settings)));
        }
        let has_changed = settings != **old;
        self.settings.store(Arc::new(settings));
        has_changed
    }
}

fn issuers(settings: &AuthSettings) -> Issuers {
    let with_keys =
        |jwt: &JwtSettings| (jwt.clone(), Issuer::new(jwt.issuer.clone(), jwt.jwks_url.clone()));
    settings.jwt.iter().map(with_keys).collect()
}
