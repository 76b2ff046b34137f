use std::time::Duration;

use super::metrics::MAX_PAIRS;
use super::span::TraceContext;
use super::{CallOutcome, Otlp, Telemetry};

fn record(telemetry: &Telemetry, agent: &str, outcome: CallOutcome, millis: u64) {
    telemetry.metrics.series(agent, "git").record(outcome, Duration::from_millis(millis));
}

#[test]
fn any_number_of_agents_makes_a_bounded_number_of_series_and_loses_no_call() {
    let telemetry = Telemetry::new(None);
    (0..5000).for_each(|number| record(&telemetry, &format!("agent{number}"), CallOutcome::Ok, 1));
    let text = telemetry.render(&[]);
    assert!(text.lines().count() < 10_000);
    let other = r#"mcpool_calls_total{agent="(other)",server="(other)",outcome="ok"}"#;
    assert!(text.contains(&format!("{other} {}\n", 5000 - MAX_PAIRS)));
    assert_eq!(telemetry.metrics.total().calls(), 5000);
}

#[test]
fn a_name_cannot_leave_its_label() {
    let telemetry = Telemetry::new(None);
    record(&telemetry, "a\"} 1\nforged\\", CallOutcome::TooLarge, 1);
    let line = r#"mcpool_calls_total{agent="a\"} 1\nforged\\",server="git",outcome="too_large"} 1"#;
    assert!(telemetry.render(&[]).lines().any(|each| each == line));
}

#[test]
fn buckets_are_cumulative_and_hold_their_upper_bound() {
    let telemetry = Telemetry::new(None);
    for millis in [1, 2, 400_000] {
        record(&telemetry, "a", CallOutcome::Ok, millis);
    }
    let text = telemetry.render(&[]);
    for (bound, count) in [("0.0005", 0), ("0.001", 1), ("300", 2), ("+Inf", 3)] {
        assert!(text.contains(&format!("le=\"{bound}\"}} {count}\n")), "{bound} in {text}");
    }
    assert!(text.contains("_sum{agent=\"a\",server=\"git\"} 400.003\n"));
}

#[test]
fn the_history_shows_each_step_alone_and_forgets_old_ones() {
    let telemetry = Telemetry::new(None);
    let start = tokio::time::Instant::now();
    let after = |seconds| telemetry.activity(start + Duration::from_secs(seconds));
    record(&telemetry, "a", CallOutcome::Ok, 9000);
    assert!(after(0).is_empty());
    (0..9).for_each(|_| record(&telemetry, "a", CallOutcome::Ok, 4));
    record(&telemetry, "b", CallOutcome::Timeout, 800);
    let [point] = &after(2)[..] else { panic!("one step has passed") };
    assert_eq!((point.calls_per_second, point.failures_per_second), (5.0, 0.5));
    assert!((2.5..=5.0).contains(&point.median_ms.unwrap()));
    assert!((500.0..=1000.0).contains(&point.p95_ms.unwrap()));

    (3..1000).for_each(|second| drop(after(second)));
    let points = after(1000);
    assert_eq!(points.len(), 150);
    assert!(points.iter().all(|point| point.median_ms.is_none()));
}

#[test]
fn a_percentile_is_within_a_tenth_of_the_true_duration() {
    for millis in (1..3_000).chain([60_000, 300_000, 3_600_000]) {
        let telemetry = Telemetry::new(None);
        (0..3).for_each(|_| record(&telemetry, "a", CallOutcome::Ok, millis));
        let read = telemetry.metrics.total().latencies.quantile(0.95).unwrap();
        assert!((read / millis as f64 - 1.0).abs() < 0.07, "{read} for {millis}");
    }
    record(&Telemetry::new(None), "a", CallOutcome::Ok, u64::MAX);
}

#[test]
fn only_a_well_formed_traceparent_is_continued() {
    let (trace, span) = ("0000000000000000000000000000001f", "00000000000000a0");
    let parse = |text: String| TraceContext::parse(&text);
    let sampled = TraceContext { trace: 0x1f, span: 0xa0, is_sampled: true };
    assert_eq!(parse(format!("00-{trace}-{span}-01")), Some(sampled));
    assert_eq!(parse(format!("01-{trace}-{span}-03-more")), Some(sampled));
    assert!(!parse(format!("00-{trace}-{span}-02")).unwrap().is_sampled);
    for bad in [
        String::new(),
        format!("00-{trace}-{span}"),
        format!("00-{trace}-{span}-01-more"),
        format!("ff-{trace}-{span}-01"),
        format!("00-{trace}-{span}-+1"),
        format!("00-{}-{span}-01", trace.to_uppercase()),
        format!("00-{}-{span}-01", "0".repeat(32)),
        format!("00-{trace}-{}-01", "0".repeat(16)),
    ] {
        assert_eq!(TraceContext::parse(&bad), None, "{bad}");
    }
}

#[test]
fn bad_settings_are_named_and_never_quoted() {
    let read = |name: &str, value: &str| {
        Otlp::from_variables(|asked| match asked {
            _ if asked == name => Some(value.to_owned()),
            "OTEL_EXPORTER_OTLP_ENDPOINT" => Some("http://localhost:4318".to_owned()),
            _ => None,
        })
    };
    for name in
        ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_TRACES_SAMPLER_ARG"]
    {
        let error = read(name, "hunter2").unwrap_err().to_string();
        assert!(error.contains(name) && !error.contains("hunter2"), "{error}");
    }
    assert!(read("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").is_err());
    assert!(read("OTEL_SDK_DISABLED", "true").unwrap().is_none());
    assert!(read("OTEL_EXPORTER_OTLP_ENDPOINT", "").unwrap().is_none());
    let settings = read("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2").unwrap().unwrap();
    assert!(!format!("{settings:?}").contains("hunter2"));
}
