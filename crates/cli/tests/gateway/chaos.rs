//! The short form of `scripts/chaos`.

use mcpool_testkit::chaos::{self, Settings};

use crate::support::BINARY;

#[tokio::test]
async fn the_promises_hold_while_servers_are_killed_frozen_and_cut_off() {
    let report =
        chaos::run(BINARY.as_ref(), Settings { calls: 3000, clients: 16, seed: 1, minutes: None })
            .await;
    assert!(report.is_clean(), "{report}");
}
