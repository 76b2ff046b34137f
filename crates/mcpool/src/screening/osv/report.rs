//! Reads the reports of malware out of OSV's advisories.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Package;
use crate::base::redact::shorten;

const ID_LENGTH: usize = 64;

#[derive(Clone)]
pub(super) struct Report {
    pub id: String,
    /// False if the release that will run is unknown, and may be a clean one.
    pub is_certain: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Page {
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
    package: Option<Named>,
    versions: Vec<IgnoredAny>,
    ranges: Vec<Range>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    introduced: Option<IgnoredAny>,
}

impl Page {
    pub fn read(body: &[u8]) -> Option<Self> {
        serde_json::from_slice(body).ok().filter(|_| body.trim_ascii_start().starts_with(b"{"))
    }

    pub fn reports(&self, package: &Package) -> impl Iterator<Item = Report> {
        self.vulns.iter().filter(|advisory| advisory.withdrawn.is_none()).filter_map(|advisory| {
            let mut names = std::iter::once(&advisory.id).chain(&advisory.aliases);
            Some(Report {
                id: shorten(names.find(|id| id.starts_with("MAL-"))?, ID_LENGTH),
                // Asked for a version, OSV gives only what affects it.
                is_certain: package.version.is_some() || advisory.covers_newest(&package.name),
            })
        })
    }
}

impl Advisory {
    fn covers_newest(&self, name: &str) -> bool {
        let fold = |name: &str| name.to_ascii_lowercase().replace(['_', '.'], "-");
        let is_ours = |affected: &&Affected| {
            affected.package.as_ref().is_none_or(|package| fold(&package.name) == fold(name))
        };
        let mut ours = self.affected.iter().filter(is_ours).peekable();
        ours.peek().is_none() || ours.any(Affected::has_no_end)
    }
}

impl Affected {
    /// Events need not be in order, but every span that ends has one event besides its start.
    fn has_no_end(&self) -> bool {
        let is_open = |range: &Range| {
            let starts = range.events.iter().filter(|event| event.introduced.is_some()).count();
            starts * 2 > range.events.len()
        };
        self.ranges.iter().any(is_open) || (self.ranges.is_empty() && self.versions.is_empty())
    }
}
