//! Finding the processes that carry a marker, among all processes of the machine.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use rustix::process::Pid;

use super::marker::Marker;
use super::procfs::all_processes;

/// The marked processes of the machine at one time.
pub(super) struct Scan {
    started: Instant,
    marked: HashMap<Marker, Vec<Pid>>,
}

impl Scan {
    /// Blocks while it looks at every process.
    pub(super) fn run() -> Self {
        let mut scan = Self { started: Instant::now(), marked: HashMap::new() };
        for (marker, pid) in all_processes().filter_map(|pid| Some((Marker::of(pid)?, pid))) {
            scan.marked.entry(marker).or_default().push(pid);
        }
        scan
    }

    pub(super) fn carriers(&self, marker: Marker) -> Vec<Pid> {
        self.marked.get(&marker).cloned().unwrap_or_default()
    }
}

/// Runs a pool's scans. All who wait share the next scan, so that a thousand servers which stop
/// together need only a few.
#[derive(Clone, Default)]
pub(super) struct Scanner(Arc<tokio::sync::Mutex<Option<Scan>>>);

impl Scanner {
    /// The processes that carry `marker`, according to a scan that began after this call.
    pub(super) async fn carriers(&self, marker: Marker) -> Vec<Pid> {
        let asked = Instant::now();
        let mut latest = self.0.lock().await;
        let scan = match latest.take() {
            Some(scan) if scan.started > asked => scan,
            _ => tokio::task::spawn_blocking(Scan::run).await.unwrap_or_else(|_| Scan::run()),
        };
        latest.insert(scan).carriers(marker)
    }
}
