//! Routes MCP requests between the nodes of a cluster.

mod forward;
mod router;
mod session;

pub(super) use self::router::{ClusterRouter, failure_response};
