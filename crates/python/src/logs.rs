//! Sends mcpool's log to a channel, from which Python passes it to `logging`.

use std::fmt::{Debug, Write};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use pyo3::prelude::*;
use serde_json::json;
use tracing::field::{Field, Visit};
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::channel::{Channel, Event, Queue};

/// Where records go, and the least severe level that is wanted.
static DESTINATION: ArcSwapOption<(Arc<Queue>, Level)> = ArcSwapOption::const_empty();

/// Sends the log to `channel` from now on, with or without the records of level debug.
#[pyfunction]
pub fn forward_logs(channel: &Channel, debug: bool) {
    let level = if debug { Level::DEBUG } else { Level::INFO };
    let last = DESTINATION.swap(Some(Arc::new((channel.0.clone(), level))));
    if last.is_none() {
        let is_own = filter_fn(|it| it.is_event() && it.target().starts_with("mcpool"));
        let layer = Forwarder.with_filter(is_own.with_max_level_hint(Level::DEBUG));
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer));
    }
}

struct Forwarder;

impl<S: Subscriber> Layer<S> for Forwarder {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let (about, destination) = (event.metadata(), DESTINATION.load());
        let Some((queue, _)) = destination.as_deref().filter(|it| *about.level() <= it.1) else {
            return;
        };
        let mut record = Record::default();
        event.record(&mut record);
        let json = json!([about.level().as_str(), about.target(), record.server, record.message]);
        queue.post(0, Event::Callback { kind: "record", json: json.to_string(), question: None });
    }
}

#[derive(Default)]
struct Record {
    server: Option<String>,
    message: String,
}

impl Visit for Record {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "server" => self.server = Some(value.to_owned()),
            _ => self.record_debug(field, &value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "message" => self.message.insert_str(0, &format!("{value:?}")),
            "server" => self.server = Some(format!("{value:?}")),
            name => drop(write!(self.message, " {name}={value:?}")),
        }
    }
}
