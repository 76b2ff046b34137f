//! Asks OSV whether the packages that a server is about to fetch are known malware.

mod report;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use self::report::{MalwareReport, QueryPage};
use crate::base::deadline::timeout;
use crate::base::redact::Redactor;
use crate::config::{CommandSpec, OsvFailureMode, OsvSettings};
use crate::net::{HttpClient, HttpError};
use crate::process::packages::{Fetched, Package};

const MAX_CACHED_PACKAGES: usize = 256;
/// The most pages read for one package. A page holds a thousand advisories, and no package has more
/// than a few thousand.
const MAX_PAGES: usize = 20;
const MAX_PAGE_BYTES: usize = 32 << 20;
/// The most report ids that a message names.
const MAX_NAMED_REPORTS: usize = 3;

/// Why a server must not start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LaunchRefusal {
    #[error(
        "refused: OSV lists {package} as malware ({ids}); remove the server or, if the report \
         is wrong, add its id to `osv.allow` and reconnect"
    )]
    Malware { package: Package, ids: String },
    #[error("refused, as `osv.on_failure` is `refuse`: {0}")]
    Inconclusive(OsvWarning),
}

/// Why the check could neither clear a package nor refuse it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OsvWarning {
    #[error("{0} was not checked for malware: {1}; check the network and `osv.endpoint`")]
    Unchecked(Package, QueryError),
    #[error("OSV lists some releases of {0} as malware ({1}); name an exact version")]
    SomeReleases(Package, String),
    #[error(
        "the malware check cannot tell which argument is the package, as it does not know whether \
         `{0}` takes a value; write `{0}=VALUE`, or put `--` before the package"
    )]
    Ambiguous(String),
}

/// Why a query to OSV failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum QueryError {
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error("OSV answered HTTP {0}")]
    Status(u16),
    #[error("the answer is not OSV's")]
    Malformed,
    #[error("OSV's answer has more than {MAX_PAGES} pages")]
    TooManyPages,
}

/// What is cached about one package.
#[derive(Default)]
struct CacheEntry {
    /// Held during a query, so that servers which start together ask once.
    query_lock: tokio::sync::Mutex<()>,
    /// The time and the reports of the latest complete query.
    result: Mutex<Option<(Instant, Vec<MalwareReport>)>>,
}

/// Checks packages against OSV, and caches the answers for all servers of a pool.
pub(crate) struct OsvChecker {
    settings: ArcSwap<OsvSettings>,
    client: HttpClient,
    /// The cached answers, by OSV endpoint and package.
    cache: Mutex<HashMap<(String, Package), Arc<CacheEntry>>>,
}

impl OsvChecker {
    pub fn new() -> Self {
        Self {
            settings: ArcSwap::default(),
            // Each check has its own, shorter timeout.
            client: HttpClient::new(Duration::from_secs(600), MAX_PAGE_BYTES),
            cache: Mutex::default(),
        }
    }

    pub fn configure(&self, settings: OsvSettings) {
        self.settings.store(Arc::new(settings));
    }

    /// Checks the packages that a command would fetch. `Ok` means that the server may start, and
    /// holds the warnings to show. `secrets` finds the arguments that must not be sent to OSV.
    pub async fn check(
        &self,
        launch: &CommandSpec,
        secrets: &Redactor,
    ) -> Result<Vec<OsvWarning>, LaunchRefusal> {
        let settings = self.settings.load_full();
        let Some(endpoint) = &settings.endpoint else { return Ok(Vec::new()) };
        let is_allowed = |name: &String| settings.allow.contains(name);
        let Fetched { mut packages, ambiguous_option } = Fetched::by(launch);
        if ambiguous_option.is_some() {
            // Some of these are not packages but other arguments, which may be secrets.
            let args = launch.args.iter().map(|argument| secrets.redact(argument)).collect();
            let public = Fetched::by(&CommandSpec { args, ..launch.clone() }).packages;
            packages.retain(|package| public.contains(package));
        }
        let packages = packages.into_iter();
        let checks = packages.filter(|package| !is_allowed(&package.name)).map(async |package| {
            let (mut reports, failure) = self.reports(&settings, endpoint, &package).await;
            reports.retain(|report| !is_allowed(&report.id));
            let (certain, possible): (Vec<_>, Vec<_>) =
                reports.into_iter().partition(|report| report.is_certain);
            match failure {
                _ if !certain.is_empty() => {
                    Err(LaunchRefusal::Malware { package, ids: ids(&certain) })
                }
                _ if !possible.is_empty() => {
                    Ok(Some(OsvWarning::SomeReleases(package, ids(&possible))))
                }
                failure => Ok(failure.map(|failure| OsvWarning::Unchecked(package, failure))),
            }
        });
        let outcomes = join_all(checks).await.into_iter().filter_map(Result::transpose);
        let mut warnings = outcomes.collect::<Result<Vec<_>, _>>()?;
        warnings.extend(ambiguous_option.map(OsvWarning::Ambiguous));
        match warnings.pop_if(|_| settings.on_failure == OsvFailureMode::Refuse) {
            Some(warning) => Err(LaunchRefusal::Inconclusive(warning)),
            None => Ok(warnings),
        }
    }

    /// The malware reports for a package, from the cache or from OSV. After a failure, the reports
    /// are those of the pages already read, or else of the latest complete query however old: an
    /// outage does not clear a package.
    async fn reports(
        &self,
        settings: &OsvSettings,
        endpoint: &str,
        package: &Package,
    ) -> (Vec<MalwareReport>, Option<QueryError>) {
        let (entry, mut reports) = (self.entry(endpoint, package), Vec::new());
        let lookup = timeout(settings.timeout, async {
            let _guard = entry.query_lock.lock().await;
            let cached = entry.result.lock().clone();
            match cached.filter(|(at, _)| at.elapsed() < settings.cache_for) {
                Some((_, cached)) => reports = cached,
                None => {
                    self.query(endpoint, package, &mut reports).await?;
                    *entry.result.lock() = Some((Instant::now(), reports.clone()));
                }
            }
            Ok(())
        });
        let failure =
            lookup.await.unwrap_or(Err(HttpError::Timeout(settings.timeout).into())).err();
        if failure.is_some() && reports.is_empty() {
            reports = entry.result.lock().clone().map(|(_, cached)| cached).unwrap_or_default();
        }
        (reports, failure)
    }

    /// The package's cache entry. If the cache is full, the oldest entry makes room.
    fn entry(&self, endpoint: &str, package: &Package) -> Arc<CacheEntry> {
        let (mut cache, key) = (self.cache.lock(), (endpoint.to_owned(), package.clone()));
        if cache.len() >= MAX_CACHED_PACKAGES && !cache.contains_key(&key) {
            let age = |entry: &CacheEntry| entry.result.lock().as_ref().map(|(at, _)| *at);
            let oldest = cache.iter().min_by_key(|(_, entry)| age(entry));
            oldest.map(|(key, _)| key.clone()).and_then(|key| cache.remove(&key));
        }
        cache.entry(key).or_default().clone()
    }

    /// Asks OSV, and adds the reports of each page to `reports`.
    async fn query(
        &self,
        endpoint: &str,
        package: &Package,
        reports: &mut Vec<MalwareReport>,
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
            let page = QueryPage::read(response.body()).ok_or(QueryError::Malformed)?;
            reports.extend(page.reports(package));
            // A slow query gives an empty page and a token.
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            query["page_token"] = page.next_page_token.into();
        }
        Err(QueryError::TooManyPages)
    }
}

fn ids(reports: &[MalwareReport]) -> String {
    let named = reports.iter().take(MAX_NAMED_REPORTS).map(|report| report.id.as_str());
    named.collect::<Vec<_>>().join(", ")
}
