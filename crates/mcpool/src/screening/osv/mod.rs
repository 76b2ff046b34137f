//! Asks OSV whether the packages that a server is about to fetch are known malware.

mod report;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, timeout};

use self::report::{Page, Report};
use crate::config::{CommandSpec, OsvFailureMode, OsvSettings};
use crate::net::{HttpClient, HttpError};
use crate::process::packages::{Invocation, Package};

const CACHED_PACKAGES: usize = 256;
/// A page holds a thousand advisories, and no package has more than a few thousand.
const MAX_PAGES: usize = 20;
const PAGE_BYTES: usize = 32 << 20;
const NAMED_REPORTS: usize = 3;

/// Why a server must not start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LaunchRefusal {
    #[error(
        "refused: OSV lists {package} as malware ({ids}); remove the server or, if the report \
         is wrong, add its id to `osv.allow` and reconnect"
    )]
    Malware { package: Package, ids: String },
    #[error("refused, as `osv.on_failure` is `refuse`: {0}")]
    Inconclusive(Doubt),
}

/// Why the check has no verdict.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Doubt {
    #[error("{0} was not checked for malware: {1}; check the network and `osv.endpoint`")]
    Unchecked(Package, QueryError),
    #[error("OSV lists some releases of {0} as malware ({1}); name an exact version")]
    SomeReleases(Package, String),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum QueryError {
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error("OSV answered HTTP {0}")]
    Status(u16),
    #[error("the answer is not OSV's")]
    Malformed,
    #[error("OSV's answer has more than {MAX_PAGES} pages")]
    Endless,
}

#[derive(Default)]
struct Entry {
    /// Held during a query, so that servers which start together ask once.
    turn: tokio::sync::Mutex<()>,
    verdict: Mutex<Option<(Instant, Vec<Report>)>>,
}

pub(crate) struct OsvChecker {
    settings: ArcSwap<OsvSettings>,
    client: HttpClient,
    /// By endpoint and package.
    entries: Mutex<HashMap<(String, Package), Arc<Entry>>>,
}

impl OsvChecker {
    pub fn new() -> Self {
        Self {
            settings: ArcSwap::default(),
            // Each check has its own, shorter limit.
            client: HttpClient::new(Duration::from_secs(600), PAGE_BYTES),
            entries: Mutex::default(),
        }
    }

    pub fn configure(&self, settings: OsvSettings) {
        self.settings.store(Arc::new(settings));
    }

    /// Gives the doubts with which the server may start all the same.
    pub async fn check(&self, launch: &CommandSpec) -> Result<Vec<Doubt>, LaunchRefusal> {
        let settings = self.settings.load_full();
        let Some(endpoint) = &settings.endpoint else { return Ok(Vec::new()) };
        let is_allowed = |name: &String| settings.allow.contains(name);
        let packages = Invocation::packages(launch).into_iter();
        let checks = packages.filter(|package| !is_allowed(&package.name)).map(async |package| {
            let (mut reports, failure) = self.reports(&settings, endpoint, &package).await;
            reports.retain(|report| !is_allowed(&report.id));
            let (certain, possible): (Vec<_>, Vec<_>) =
                reports.into_iter().partition(|report| report.is_certain);
            match failure {
                _ if !certain.is_empty() => {
                    Err(LaunchRefusal::Malware { package, ids: ids(&certain) })
                }
                _ if !possible.is_empty() => Ok(Some(Doubt::SomeReleases(package, ids(&possible)))),
                failure => Ok(failure.map(|failure| Doubt::Unchecked(package, failure))),
            }
        });
        let outcomes = join_all(checks).await.into_iter().filter_map(Result::transpose);
        let mut doubts = outcomes.collect::<Result<Vec<_>, _>>()?;
        match doubts.pop_if(|_| settings.on_failure == OsvFailureMode::Refuse) {
            Some(doubt) => Err(LaunchRefusal::Inconclusive(doubt)),
            None => Ok(doubts),
        }
    }

    /// After a failure, the reports are those of earlier pages and of the last verdict, however
    /// old: an outage does not clear a package.
    async fn reports(
        &self,
        settings: &OsvSettings,
        endpoint: &str,
        package: &Package,
    ) -> (Vec<Report>, Option<QueryError>) {
        let (entry, mut reports) = (self.entry(endpoint, package), Vec::new());
        let lookup = timeout(settings.timeout, async {
            let _turn = entry.turn.lock().await;
            let known = entry.verdict.lock().clone();
            match known.filter(|(at, _)| at.elapsed() < settings.cache_for) {
                Some((_, known)) => reports = known,
                None => {
                    self.query(endpoint, package, &mut reports).await?;
                    *entry.verdict.lock() = Some((Instant::now(), reports.clone()));
                }
            }
            Ok(())
        });
        let failure =
            lookup.await.unwrap_or(Err(HttpError::Timeout(settings.timeout).into())).err();
        if failure.is_some() && reports.is_empty() {
            reports = entry.verdict.lock().clone().map(|(_, known)| known).unwrap_or_default();
        }
        (reports, failure)
    }

    fn entry(&self, endpoint: &str, package: &Package) -> Arc<Entry> {
        let (mut entries, key) = (self.entries.lock(), (endpoint.to_owned(), package.clone()));
        if entries.len() >= CACHED_PACKAGES && !entries.contains_key(&key) {
            let age = |entry: &Entry| entry.verdict.lock().as_ref().map(|(at, _)| *at);
            let oldest = entries.iter().min_by_key(|(_, entry)| age(entry));
            oldest.map(|(key, _)| key.clone()).and_then(|key| entries.remove(&key));
        }
        entries.entry(key).or_default().clone()
    }

    async fn query(
        &self,
        endpoint: &str,
        package: &Package,
        reports: &mut Vec<Report>,
    ) -> Result<(), QueryError> {
        let mut query =
            json!({"package": {"name": package.name, "ecosystem": package.ecosystem.name()}});
        if let Some(version) = &package.version {
            query["version"] = version.as_str().into();
        }
        for _ in 0..MAX_PAGES {
            let response = self.client.post_json(endpoint, query.to_string()).await?;
            if !response.status().is_success() {
                return Err(QueryError::Status(response.status().as_u16()));
            }
            let page = Page::read(response.body()).ok_or(QueryError::Malformed)?;
            reports.extend(page.reports(package));
            // A slow query gives an empty page and a token.
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            query["page_token"] = page.next_page_token.into();
        }
        Err(QueryError::Endless)
    }
}

fn ids(reports: &[Report]) -> String {
    let named = reports.iter().take(NAMED_REPORTS).map(|report| report.id.as_str());
    named.collect::<Vec<_>>().join(", ")
}
