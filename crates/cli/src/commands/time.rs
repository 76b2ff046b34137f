//! Times and durations, as they are typed and as they are printed.

use std::time::Duration;

use chrono::{
    DateTime, Datelike, Days, Local, NaiveDate, NaiveDateTime, SecondsFormat, TimeZone, Weekday,
};
use mcpool::internal::config::{ConfigNode, StrictMapReader};

/// Parses a duration in the config's syntax.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let read = || {
        let node = ConfigNode::from_json(&serde_json::json!({"for": text})).ok()?;
        StrictMapReader::new(&node, "", &["for"]).ok()?.duration("for").ok()?
    };
    read().ok_or("write seconds above 0, or a unit: 30m, 12h, 90d")
}

/// A moment or a whole day, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: i64,
    /// The first moment that is not in it.
    pub end: i64,
}

/// Parses an age, a time or a day. Without a zone, it is this machine's.
pub fn span(text: &str) -> Result<Span, &'static str> {
    span_at(text, &Local::now())
        .ok_or("write an age (30m, 2d), a day (2026-12-29, tuesday, yesterday) or a time (2026-12-29T14:30, with Z or +01:00 for another zone than this machine's)")
}

fn span_at<Zone: TimeZone>(text: &str, now: &DateTime<Zone>) -> Option<Span> {
    let moment = |at: i64| Span { start: at, end: at };
    // A time that the start of summer time skips stands for the hour after it.
    let local = |time: NaiveDateTime| {
        let found = |time| now.timezone().from_local_datetime(&time).earliest();
        found(time)
            .or_else(|| found(time + chrono::TimeDelta::hours(1)))
            .map(|it| it.timestamp_millis())
    };
    let days_ago = match &*text.to_lowercase() {
        "today" => Some(0),
        "yesterday" => Some(1),
        name => name.parse::<Weekday>().ok().map(|day| now.weekday().days_since(day)),
    };
    let day = days_ago
        .map(|days| now.date_naive() - Days::new(days.into()))
        .or(text.parse::<NaiveDate>().ok());
    if let Some(day) = day {
        return Some(Span { start: local(day.into())?, end: local(day.succ_opt()?.into())? });
    }
    let time = text.replacen(' ', "T", 1);
    let formats = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"];
    let zoned =
        formats.iter().find_map(|it| DateTime::parse_from_str(&time, &format!("{it}%#z")).ok());
    let plain =
        || formats.iter().find_map(|it| local(NaiveDateTime::parse_from_str(&time, it).ok()?));
    let age =
        || now.timestamp_millis().checked_sub(duration(text).ok()?.as_millis().try_into().ok()?);
    zoned.map(|it| it.timestamp_millis()).or_else(plain).or_else(age).map(moment)
}

/// Formats milliseconds since 1970 as an RFC 3339 time in UTC.
pub fn timestamp(milliseconds: i64) -> String {
    DateTime::from_timestamp_millis(milliseconds)
        .unwrap_or_default()
        .to_rfc3339_opts(SecondsFormat::Secs, true)
}

#[test]
fn days_and_times_are_read_in_the_local_zone() {
    // A Thursday.
    let now = DateTime::parse_from_rfc3339("2026-12-31T00:30:00+02:00").unwrap();
    let read = |text| span_at(text, &now).map(|it| [it.start, it.end].map(timestamp));
    let tuesday = ["2026-12-28T22:00:00Z", "2026-12-29T22:00:00Z"];
    assert_eq!(read("Tuesday").unwrap(), tuesday);
    assert_eq!(read("2026-12-29").unwrap(), tuesday);
    assert_eq!(read("yesterday").unwrap()[0], tuesday[1]);
    for text in ["2026-12-30 23:30", "2026-12-30T21:30Z", "2026-12-30T22:30:00+01:00", "1h"] {
        assert_eq!(read(text).unwrap(), ["2026-12-30T21:30:00Z"; 2], "{text}");
    }
    assert_eq!(read("2026-02-30"), None);
}
