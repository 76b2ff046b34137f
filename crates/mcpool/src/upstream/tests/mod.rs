//! The real [`Upstream`] against a fake server, over the in-memory transport.
//!
//! Tokio's clock is paused and jumps to the next timer whenever all tasks wait, so an hour passes
//! in a moment. All times are in seconds since the start of the test.

mod breaker;
mod driver;
mod fake_server;
mod questions;
mod queue;
mod reconnect;
mod timeouts;

use std::sync::Arc;
use std::time::Duration;

use mcpool_wire::{Kind, Message};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::sleep_until;

use self::fake_server::{FakeServer, Reaction};
use super::{Call, MemoryCache, ServerState, ServerStatus, Upstream, UpstreamDependencies};
use crate::base::error::{Failure, FailureKind};
use crate::caller::{Caller, Client};
use crate::config::{Limits, ServerConfig};
use crate::process::Spawner;
use crate::screening::{MemoryPinStore, Pins};
use crate::shared_io::SharedIo;

/// A started upstream and its server.
struct Fixture {
    upstream: Upstream,
    server: FakeServer,
    config: Arc<ServerConfig>,
}

impl Fixture {
    /// `settings` replace the defaults here. The server does not start before the first `await`.
    fn new(settings: Value) -> Self {
        let mut entry = json!({
            "command": "in-memory",
            "protocol": "legacy",
            "timeout": 1000,
            "retry": {"jitter": false},
        });
        entry.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let config = Arc::new(ServerConfig::from_json("s", &entry).unwrap());
        let io = Arc::new(SharedIo::new(Limits::default(), Spawner::new(None)));
        let (cache, pins) = (MemoryCache::default(), Pins(Arc::new(MemoryPinStore::default())));
        let deps = Arc::new(UpstreamDependencies::new(io, Arc::new(cache), pins));
        let server = FakeServer::listen();
        let upstream = Upstream::new(config.clone(), None, "test/s".to_owned(), None, None, deps);
        upstream.start(&Handle::current());
        Self { upstream, server, config }
    }

    fn now(&self) -> f64 {
        self.server.now()
    }

    async fn advance_to(&self, seconds: u64) {
        sleep_until(self.server.epoch() + Duration::from_secs(seconds)).await;
    }

    fn status(&self) -> ServerStatus {
        self.upstream.status("test", &self.config)
    }

    /// Calls a tool as a new client. [`fake_server`] describes the arguments.
    async fn call(&self, tool: &str, arguments: Value) -> Result<(), Failure> {
        self.call_as(&Client::plain(None), tool, arguments).await
    }

    async fn call_as(
        &self,
        caller: &dyn Caller,
        tool: &str,
        arguments: Value,
    ) -> Result<(), Failure> {
        let params = json!({"name": tool, "arguments": arguments});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let request = Message::parse(request.to_string().into(), 16).unwrap();
        let call = Call {
            request: &request,
            server: "s",
            name: Some(tool),
            tool: None,
            task: None,
            caller,
            is_outdated: &false.into(),
        };
        assert_eq!(self.upstream.call(call).await?.message.kind(), Kind::Result);
        Ok(())
    }

    /// Calls a tool that replies after `seconds`.
    async fn work(&self, tool: &str, seconds: u64) -> Result<(), Failure> {
        self.call(tool, json!({"seconds": seconds})).await
    }
}

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
