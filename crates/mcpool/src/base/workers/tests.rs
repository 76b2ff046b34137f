use std::thread;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::*;

#[tokio::test]
async fn a_flooding_owner_leaves_a_place_to_others_and_its_sources_take_turns() {
    let queue = JobQueue::new(1);
    let running = queue.enter(&["a", "1"]).await;
    let mut next_of_flood = Box::pin(queue.enter(&["a", "1"]));
    let mut of_sibling = Box::pin(queue.enter(&["a", "2"]));
    assert!((&mut next_of_flood).now_or_never().is_none());
    assert!((&mut of_sibling).now_or_never().is_none());

    let of_other = queue.enter(&["b"]).now_or_never();
    assert!(of_other.is_some());
    assert!(queue.enter(&[]).now_or_never().is_none());

    drop(running);
    assert!((&mut next_of_flood).now_or_never().is_none());
    assert!(of_sibling.now_or_never().is_some());
}

#[tokio::test]
async fn a_job_keeps_its_place_after_its_caller_has_gone() {
    let (queue, (finish, has_finished)) = (JobQueue::new(1), oneshot::channel::<()>());
    let turn = queue.enter(&["a"]).await;
    assert!(turn.run(|| has_finished.blocking_recv()).now_or_never().is_none());
    drop(turn);
    assert!(queue.enter(&["a"]).now_or_never().is_none());
    drop(finish);
    queue.enter(&["a"]).await;
}

#[tokio::test]
async fn an_offloaded_future_stays_off_the_runtime_and_is_still_woken() {
    let future = Offloadable::new(Box::pin(async {
        let mut threads = vec![thread::current().id()];
        offload("a").await;
        threads.push(thread::current().id());
        tokio::time::sleep(Duration::from_millis(1)).await;
        offload("a").await;
        Job::Call.run(|| ()).await;
        threads.push(thread::current().id());
        threads
    }));
    let is_in_place = future.await.into_iter().map(|id| id == thread::current().id());
    assert_eq!(Vec::from_iter(is_in_place), [true, false, false]);
}

#[tokio::test]
async fn offloading_moves_no_other_future() {
    offload("a").await;
    let bystander = Offloadable::new(Box::pin(async {
        tokio::task::yield_now().await;
        thread::current().id()
    }));
    assert_eq!(bystander.await, thread::current().id());
}
