//! Reads the reports of malware out of OSV's advisories.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Package;
use crate::base::redact::shorten;

const MAX_ID_LENGTH: usize = 64;

/// An advisory that lists a package as malware.
#[derive(Clone)]
pub(super) struct MalwareReport {
    pub id: String,
    /// Whether the release that will run is affected. False if that release is unknown, and may be
    /// clean.
    pub is_certain: bool,
}

/// One page of OSV's answer to a query.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct QueryPage {
    vulns: Vec<Advisory>,
    pub next_page_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Advisory {
    id: String,
    aliases: Vec<String>,
    withdrawn: Option<IgnoredAny>,
    affected: Vec<Affected>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Affected {
    package: Option<AffectedPackage>,
    versions: Vec<IgnoredAny>,
    ranges: Vec<VersionRange>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AffectedPackage {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VersionRange {
    events: Vec<RangeEvent>,
}

#[derive(Deserialize)]
struct RangeEvent {
    introduced: Option<IgnoredAny>,
}

impl QueryPage {
    /// `None` unless the body is a JSON object of the right shape.
    pub fn read(body: &[u8]) -> Option<Self> {
        serde_json::from_slice(body).ok().filter(|_| body.trim_ascii_start().starts_with(b"{"))
    }

    /// The advisories on this page that report malware and are not withdrawn.
    pub fn reports(&self, package: &Package) -> impl Iterator<Item = MalwareReport> {
        self.vulns.iter().filter(|advisory| advisory.withdrawn.is_none()).filter_map(|advisory| {
            let mut names = std::iter::once(&advisory.id).chain(&advisory.aliases);
            Some(MalwareReport {
                id: shorten(names.find(|id| id.starts_with("MAL-"))?, MAX_ID_LENGTH),
                // Asked for a version, OSV gives only what affects it.
                is_certain: package.version.is_some() || advisory.covers_newest(&package.name),
            })
        })
    }
}

impl Advisory {
    /// Whether the advisory affects the newest release of the package `name`, as far as it tells.
    fn covers_newest(&self, name: &str) -> bool {
        let normalize = |name: &str| name.to_ascii_lowercase().replace(['_', '.'], "-");
        let is_ours = |affected: &&Affected| {
            affected
                .package
                .as_ref()
                .is_none_or(|package| normalize(&package.name) == normalize(name))
        };
        let mut ours = self.affected.iter().filter(is_ours).peekable();
        ours.peek().is_none() || ours.any(Affected::has_no_end)
    }
}

impl Affected {
    /// Whether the affected releases have no upper bound. Events need not be in order, but every
    /// span that ends has one event besides its start.
    fn has_no_end(&self) -> bool {
        let is_open = |range: &VersionRange| {
            let starts = range.events.iter().filter(|event| event.introduced.is_some()).count();
            starts * 2 > range.events.len()
        };
        self.ranges.iter().any(is_open) || (self.ranges.is_empty() && self.versions.is_empty())
    }
}
