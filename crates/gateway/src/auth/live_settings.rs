//! The `auth` settings in force, which a reload of the config replaces.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption, Guard};
use mcpool::Config;

use super::jwks::Issuer;
use super::settings::AuthSettings;

/// The current `auth` settings, and the JWT issuer that they name.
pub(crate) struct LiveSettings {
    settings: ArcSwap<AuthSettings>,
    issuer: ArcSwapOption<Issuer>,
}

impl LiveSettings {
    pub fn new(settings: AuthSettings) -> Self {
        Self {
            issuer: ArcSwapOption::new(settings.jwt.clone().map(Issuer::new)),
            settings: ArcSwap::from_pointee(settings),
        }
    }

    pub fn load(&self) -> Guard<Arc<AuthSettings>> {
        self.settings.load()
    }

    pub(super) fn issuer(&self) -> Option<Arc<Issuer>> {
        self.issuer.load_full()
    }

    /// Reads the settings from `config`, and returns whether the JWT settings changed. If the new
    /// settings are invalid, the old ones stay and every caller needs a credential.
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
        let jwt_changed = settings.jwt != old.jwt;
        if jwt_changed {
            self.issuer.store(settings.jwt.clone().map(Issuer::new));
        }
        self.settings.store(Arc::new(settings));
        jwt_changed
    }
}
