use futures_util::FutureExt;
use rustix::process::{Signal, getpid, kill_process};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_stop_signal_that_closely_follows_another_does_not_count() {
    let (mut signals, mut all) =
        (Signals::to_stop().unwrap(), platform::Signals::to_stop().unwrap());
    let mut counts = async |signal| {
        kill_process(getpid(), signal).unwrap();
        all.next().await;
        signals.next().now_or_never().is_some()
    };
    assert!(counts(Signal::TERM).await);
    assert!(!counts(Signal::TERM).await);
    assert!(!counts(Signal::INT).await);
    tokio::time::advance(COPY_WINDOW).await;
    assert!(counts(Signal::TERM).await);
}
