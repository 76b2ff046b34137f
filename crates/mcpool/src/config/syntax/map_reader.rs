//! Reads the values of a map as strings, flags, durations and sizes, with errors that name the key.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::diagnostic::Diagnostic;
use super::document::ConfigNode;
use super::spelling::nearest;

/// The highest value of a count, chosen to fit a semaphore on any platform.
pub(crate) const MAX_COUNT: u32 = 100_000_000;

/// The longest duration, in seconds. It stands for "never", and is small enough to add to any
/// `Instant`.
const TEN_YEARS: f64 = 10.0 * 365.0 * 86_400.0;

/// Collects the problems that do not stop a config from being read.
#[derive(Default)]
pub(crate) struct Warnings(RefCell<Vec<Diagnostic>>);

impl Warnings {
    pub fn add(&self, diagnostic: Diagnostic) {
        self.0.borrow_mut().push(diagnostic.into_warning());
    }

    pub fn into_vec(self) -> Vec<Diagnostic> {
        self.0.into_inner()
    }
}

/// Reads typed values from a map, which may be absent. Each method gives `None` for an absent key.
#[derive(Clone, Copy)]
pub(crate) struct MapReader<'a> {
    node: Option<&'a ConfigNode>,
    pub warnings: &'a Warnings,
}

type Read<T> = Result<Option<T>, Diagnostic>;

impl<'a> MapReader<'a> {
    pub fn new(node: Option<&'a ConfigNode>, warnings: &'a Warnings) -> MapReader<'a> {
        MapReader { node, warnings }
    }

    pub fn get(&self, key: &str) -> Option<&'a ConfigNode> {
        self.node?.get(key)
    }

    /// A reader for the map under `key`.
    pub fn nested(&self, key: &str) -> Result<MapReader<'a>, Diagnostic> {
        match self.get(key) {
            Some(node) if !node.is_map() => Err(node
                .error(format!("`{key}` must be a map"))
                .help(format!("write `{key}: {{name: value}}`"))),
            node => Ok(MapReader::new(node, self.warnings)),
        }
    }

    pub fn text(&self, key: &str) -> Read<String> {
        self.get(key).map(|node| text(node, key)).transpose()
    }

    /// A list of strings, or one string.
    pub fn texts(&self, key: &str) -> Read<Vec<String>> {
        let Some(node) = self.get(key) else { return Ok(None) };
        let items = node.items().unwrap_or(std::slice::from_ref(node));
        items.iter().map(|item| text(item, key)).collect::<Result<_, _>>().map(Some)
    }

    /// A map of strings, such as `env` or `headers`. Entries with a null value are left out.
    pub fn text_map(&self, key: &str) -> Result<BTreeMap<String, String>, Diagnostic> {
        let mut map = BTreeMap::new();
        let Some(node) = self.nested(key)?.node else { return Ok(map) };
        for (name, location, value) in node.entries() {
            if name.is_empty() || name.contains(['=', ':', '\0']) {
                return Err(location
                    .error(format!("a name in `{key}` is empty or holds `=` or `:`"))
                    .help("write `NAME: value`, with a space after the colon"));
            }
            if value.is_null() {
                continue;
            }
            let text = text(value, key)?;
            if text.trim() != text {
                self.warnings.add(
                    value
                        .warning(format!("`{key}.{name}` starts or ends with white space"))
                        .help("remove it if it came from pasting"),
                );
            }
            if map.insert(name.to_owned(), text).is_some() {
                let repeated = location.warning(format!("`{key}.{name}` is set twice"));
                self.warnings.add(repeated.help("the later one counts; remove the other"));
            }
        }
        Ok(map)
    }

    /// A boolean. An invalid value gives a warning and the default.
    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.strict_flag(key).map(|flag| flag.unwrap_or(default)).unwrap_or_else(|problem| {
            self.warnings.add(problem.help(format!("it is taken as {default}")));
            default
        })
    }

    /// A boolean. An invalid value is an error.
    pub fn strict_flag(&self, key: &str) -> Read<bool> {
        self.read(key, ConfigNode::flag, || ("true or false".into(), "write one of the two".into()))
    }

    /// A duration, which may be zero.
    pub fn duration_or_zero(&self, key: &str) -> Read<Duration> {
        self.read(key, duration, || {
            ("a duration".into(), "write seconds, or a unit: 500ms, 30s, 5m, 2h, 1d".into())
        })
    }

    /// A duration above zero.
    pub fn duration(&self, key: &str) -> Read<Duration> {
        self.duration_or_zero(key)?;
        let positive = |node: &ConfigNode| duration(node).filter(|it| !it.is_zero());
        self.read(key, positive, || ("above 0".into(), "for no limit, write 365d".into()))
    }

    /// A duration that 0 or `false` turns off, which gives `Some(None)`.
    pub fn duration_or_off(&self, key: &str) -> Read<Option<Duration>> {
        if self.get(key).and_then(ConfigNode::flag) == Some(false) {
            return Ok(Some(None));
        }
        Ok(self.duration_or_zero(key)?.map(|time| Some(time).filter(|it| !it.is_zero())))
    }

    /// A whole number within `range`.
    pub fn count(&self, key: &str, range: RangeInclusive<u32>) -> Read<u32> {
        let (low, high) = (*range.start(), *range.end());
        let whole = |node: &ConfigNode| {
            let fits = |it: &f64| it.fract() == 0.0 && (f64::from(low)..=high.into()).contains(it);
            node.number().filter(fits).map(|it| it as u32)
        };
        self.read(key, whole, || {
            ("a whole number".into(), format!("write one from {low} to {high}"))
        })
    }

    /// A number, raised to `least` if it is lower.
    pub fn at_least(&self, key: &str, least: u32) -> Read<u32> {
        let raised = |node: &ConfigNode| node.number().map(|it| (it as u32).max(least));
        self.read(key, raised, || ("a number".into(), format!("write {least} or more")))
    }

    /// A size in bytes, written as a number or with a unit.
    pub fn bytes(&self, key: &str) -> Read<usize> {
        const UNITS: &[(&str, f64)] = &[
            ("kib", 1024.0),
            ("mib", 1_048_576.0),
            ("gib", 1_073_741_824.0),
            ("kb", 1e3),
            ("mb", 1e6),
            ("gb", 1e9),
            ("b", 1.0),
        ];
        // The cap leaves room to count bytes in a semaphore.
        let size = |node: &ConfigNode| {
            scaled(node, UNITS).filter(|it| *it >= 1.0).map(|it| (it as usize).min(usize::MAX >> 4))
        };
        self.read(key, size, || ("a size".into(), "write bytes, or a unit: 64KiB, 80MiB".into()))
    }

    /// The value that `choices` gives for the written word, whatever its case.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Read<T> {
        let chosen = |node: &ConfigNode| {
            let text = node.text()?.trim();
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, it)| *it)
        };
        self.read(key, chosen, || {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            let written = self.get(key).and_then(ConfigNode::text).unwrap_or_default();
            let help = match nearest(written, names.iter().copied()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => "write one of these".into(),
            };
            (format!("one of {}", names.join(", ")), help)
        })
    }

    /// Converts the value of `key`. If that fails, `explain` gives what the value must be, and the
    /// suggested fix.
    fn read<T>(
        &self,
        key: &str,
        convert: impl Fn(&ConfigNode) -> Option<T>,
        explain: impl Fn() -> (String, String),
    ) -> Read<T> {
        let Some(node) = self.get(key) else { return Ok(None) };
        convert(node).map(Some).ok_or_else(|| {
            let (expected, mut help) = explain();
            if node.text().is_some_and(|text| text.contains("${")) {
                help = "variables are not expanded in this key; write the value itself".into();
            }
            let problem = node.error(format!("`{key}` must be {expected}")).help(help);
            // These keys take no secrets, but a long value may be a secret pasted by mistake.
            if node.text().is_some_and(|text| text.len() <= 12) {
                problem.revealing()
            } else {
                problem
            }
        })
    }
}

fn text(node: &ConfigNode, key: &str) -> Result<String, Diagnostic> {
    node.text().map(str::to_owned).ok_or_else(|| {
        node.error(format!("`{key}` holds a list, a map or a null where text belongs"))
            .help("put the value in quotes")
    })
}

/// Parses a duration: seconds, or a number with a unit.
pub(crate) fn duration(node: &ConfigNode) -> Option<Duration> {
    const UNITS: &[(&str, f64)] =
        &[("ms", 0.001), ("s", 1.0), ("min", 60.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0)];
    Duration::try_from_secs_f64(scaled(node, UNITS)?.min(TEN_YEARS)).ok()
}

/// Parses a number, multiplied by the factor of its unit if it has a unit.
fn scaled(node: &ConfigNode, units: &[(&str, f64)]) -> Option<f64> {
    node.number().or_else(|| {
        let text = node.text()?.trim().to_ascii_lowercase();
        units.iter().find_map(|(unit, scale)| {
            let number: f64 = text.strip_suffix(unit)?.trim().parse().ok()?;
            number.is_finite().then_some(number * scale)
        })
    })
}
