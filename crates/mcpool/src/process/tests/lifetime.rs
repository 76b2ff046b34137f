use tokio::io::AsyncWriteExt;

use super::*;

/// Ignores EOF and TERM, and so does the grandchild, whose id it prints.
const IGNORES_TERM: &str = "trap '' TERM; sleep 120 & echo $!; wait";

/// An orphan stays a zombie where process 1 does not reap.
#[cfg(target_os = "linux")]
fn is_running(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    process_exists(pid) && !stat.is_ok_and(|stat| stat.contains(") Z "))
}

async fn until_gone(pid: &str) {
    mcpool_testkit::process::wait_for_exit(&[pid.parse().unwrap()]).await;
}

#[tokio::test]
async fn large_messages_cross_both_pipes() {
    let spawner = Spawner::new(None);
    let (_child, mut stdin, mut stdout) = shell(&spawner, "exec cat").await;
    let sent: Vec<u8> = (0..4_000_000_u32).map(|n| (n % 251) as u8).collect();
    let mut received = vec![0; sent.len()];
    tokio::try_join!(stdin.write_all(&sent), stdout.read_exact(&mut received)).unwrap();
    assert!(sent == received);
    #[cfg(target_os = "linux")]
    assert_eq!(rustix::pipe::fcntl_getpipe_size(&stdout.end), Ok(1024 * 1024));
}

#[tokio::test]
async fn an_exit_can_be_awaited_more_than_once() {
    let spawner = Spawner::new(None);
    let (child, ..) = shell(&spawner, "exit 3").await;
    assert_eq!(child.exited().await.to_string(), "exited with status 3");
    spawner.wait_until_idle().await;
    assert_eq!(child.exited().await.to_string(), "exited with status 3");

    let (child, _stdin, _stdout) = shell(&spawner, "exec cat").await;
    send(child.pid(), Signal::KILL);
    assert_eq!(child.exited().await.to_string(), "was killed by SIGKILL");
}

#[tokio::test]
async fn stopping_kills_what_ignores_term() {
    let spawner = Spawner::new(None);
    let (child, _, mut stdout) = shell(&spawner, IGNORES_TERM).await;
    let (pid, grandchild) = (child.pid(), line(&mut stdout).await);
    child.stop().await;
    assert!(!process_exists(pid));
    until_gone(&grandchild).await;
}

#[tokio::test]
async fn a_stopped_child_is_continued_so_that_it_handles_term() {
    let spawner = Spawner::new(None);
    let script = "trap 'echo heard; exit' TERM; echo ready; while :; do sleep 1; done";
    let (child, _, mut stdout) = shell(&spawner, script).await;
    line(&mut stdout).await;
    send(child.pid(), Signal::STOP);
    child.stop().await;
    assert_eq!(line(&mut stdout).await, "heard");
}

#[tokio::test]
async fn survivors_of_a_child_that_exits_are_killed() {
    let spawner = Spawner::new(None);
    let (_child, _stdin, mut stdout) = shell(&spawner, "trap '' TERM; sleep 120 & echo $!").await;
    until_gone(&line(&mut stdout).await).await;
}

#[tokio::test]
async fn a_dropped_child_is_reaped() {
    let spawner = Spawner::new(None);
    let pid = shell(&spawner, "exec sleep 120").await.0.pid();
    spawner.wait_until_idle().await;
    assert!(!process_exists(pid));
}

#[tokio::test]
async fn an_abandoned_start_leaves_nothing() {
    let spawner = Spawner::new(None);
    drop(futures_util::FutureExt::now_or_never(shell(&spawner, "exec sleep 120")));
    tokio::time::timeout(Duration::from_secs(60), spawner.wait_until_idle()).await.unwrap();
}

#[tokio::test]
async fn children_die_with_their_runtime() {
    let (_child, grandchild) = tokio::task::spawn_blocking(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (child, _, mut stdout) = shell(&Spawner::new(None), IGNORES_TERM).await;
            (child, line(&mut stdout).await)
        })
    })
    .await
    .unwrap();
    until_gone(&grandchild).await;
}

#[cfg(target_os = "linux")]
mod linux {
    use mcpool_testkit::process::wait_for_exit;

    use super::*;

    const HOST: &str = "MCPOOL_TEST_HOST";

    fn watchdog_of(host: u32) -> Option<u32> {
        let pids = std::fs::read_dir("/proc").unwrap().flatten();
        pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(|pid: &u32| {
            let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}"));
            read("status").is_ok_and(|status| status.contains(&format!("PPid:\t{host}\n")))
                && read("cmdline").is_ok_and(|line| line.ends_with("\0watchdog\0"))
        })
    }

    /// After a line of input, starts a daemon that ignores TERM and prints its id. The daemon leaves
    /// its session, its parent and its environment behind. The script ends at the next line.
    const STARTS_DAEMON: &str = r#"read _
        (setsid env -i /bin/sh -c 'trap "" TERM; echo $$; exec /bin/sleep 300 >&- 2>&-' &)
        read _"#;

    /// A child that has started a daemon, and the daemon's id.
    async fn with_daemon(started: (Child, Stdin, Stdout)) -> (Child, Stdin, u32) {
        let (child, mut stdin, mut stdout) = started;
        stdin.write_all(b"\n").await.unwrap();
        (child, stdin, line(&mut stdout).await.parse().unwrap())
    }

    #[tokio::test]
    async fn a_daemon_ends_with_its_own_server_and_no_other() {
        for is_among_many in [false, true] {
            let (spawner, other_pool) = (Spawner::new(None), Spawner::new(None));
            let _many = if is_among_many { spawn_many(&spawner).await } else { Vec::new() };
            let (crashing, _stdin, first) = with_daemon(shell(&spawner, STARTS_DAEMON).await).await;
            let (stopping, _stdin, second) =
                with_daemon(shell(&spawner, STARTS_DAEMON).await).await;
            let (other, _stdin, third) = with_daemon(shell(&other_pool, STARTS_DAEMON).await).await;

            send(crashing.pid(), Signal::KILL);
            wait_for_exit(&[first]).await;
            assert!(is_running(second) && is_running(third));
            stopping.stop().await;
            wait_for_exit(&[second]).await;
            assert!(is_running(third));
            other.stop().await;
        }
    }

    /// As on macOS, which has no markers.
    #[tokio::test]
    async fn a_tagged_daemon_ends_with_its_server_and_with_a_killed_host() {
        let mut spawner = Spawner::new(None);
        spawner.groups.uses_markers = false;
        let script = STARTS_DAEMON.replace("env -i", "");
        let (child, _stdin, daemon) = with_daemon(shell(&spawner, &script).await).await;
        if std::env::var_os(HOST).is_some() {
            println!("\nstarted {daemon}");
            return tokio::time::sleep(Duration::from_secs(120)).await;
        }
        let program = std::env::current_exe().unwrap();
        let mut host = launch(program.to_str().unwrap(), &["--nocapture", "a_tagged_daemon_ends"]);
        host.env.insert(HOST.into(), "1".into());
        let (host, _stdin, mut stdout) = spawner.spawn("", &host, Arc::default()).await.unwrap();
        let hosts_daemon = loop {
            if let Some(pid) = line(&mut stdout).await.strip_prefix("started ") {
                break pid.parse().unwrap();
            }
        };
        send(host.pid(), Signal::KILL);
        wait_for_exit(&[hosts_daemon]).await;
        assert!(is_running(daemon));
        child.stop().await;
        wait_for_exit(&[daemon]).await;
    }

    #[tokio::test]
    async fn a_detached_process_gets_term_first() {
        let spawner = Spawner::new(None);
        let detached = r#"trap "echo heard; exit" TERM; echo ready; sleep 300 & wait"#;
        let script = format!("(setsid sh -c '{detached}' &); exec cat");
        let (child, stdin, mut stdout) = shell(&spawner, &script).await;
        line(&mut stdout).await;
        drop(stdin);
        child.stop().await;
        assert_eq!(line(&mut stdout).await, "heard");
    }

    #[tokio::test]
    async fn a_daemon_ends_with_the_runtime() {
        let (_child, _stdin, daemon) = tokio::task::spawn_blocking(|| {
            let runtime = tokio::runtime::Runtime::new().unwrap();
            let spawner = Spawner::new(None);
            runtime.block_on(async { with_daemon(shell(&spawner, STARTS_DAEMON).await).await })
        })
        .await
        .unwrap();
        wait_for_exit(&[daemon]).await;
    }

    #[tokio::test]
    async fn a_credential_helper_may_leave_its_agent_running() {
        let (spawner, helper) = (Spawner::new(None), launch("sh", &["-c", STARTS_DAEMON]));
        let started = spawner.spawn_unlogged(&helper, Arc::default()).await.unwrap();
        let (child, _, agent) = with_daemon(started).await;
        child.stop().await;
        assert!(is_running(agent));
        send(agent, Signal::KILL);
    }

    /// Enough children that the next ones start without a fork.
    async fn spawn_many(spawner: &Spawner) -> Vec<(Child, Stdin, Stdout)> {
        futures_util::future::join_all((0..32).map(|_| shell(spawner, "exec cat"))).await
    }

    #[tokio::test]
    async fn a_child_among_many_is_started_and_stopped_like_any_other() {
        let spawner = Spawner::new(None);
        let _many = spawn_many(&spawner).await;
        let (child, _, mut stdout) = shell(&spawner, IGNORES_TERM).await;
        let (pid, grandchild) = (Pid::from_raw(child.pid() as i32), line(&mut stdout).await);
        let group = rustix::process::getpgid(pid).ok();
        assert!(group != pid && group != Some(rustix::process::getpgrp()));
        child.stop().await;
        until_gone(&grandchild).await;

        let leaving = "exec setsid sh -c 'sleep 120 & echo $!'";
        let (_child, _stdin, mut stdout) = shell(&spawner, leaving).await;
        until_gone(&line(&mut stdout).await).await;

        let folder = tempfile::tempdir().unwrap();
        let script = folder.path().join("script").display().to_string();
        let write = format!("echo 'exit 7' > {script}; chmod +x {script}");
        assert!(shell(&spawner, &write).await.0.exited().await.is_success());
        let (child, ..) = spawner.spawn("", &launch(&script, &[]), Arc::default()).await.unwrap();
        let alone = Spawner::new(None).spawn("", &launch(&script, &[]), Arc::default()).await;
        assert_eq!(child.exited().await, alone.unwrap().0.exited().await);
    }

    /// Runs itself as the host, which is then killed.
    #[tokio::test]
    async fn no_child_outlives_a_killed_host() {
        let spawner = Spawner::new(None);
        if std::env::var_os(HOST).is_some() {
            let (first, _stdin, mut stdout) = shell(&spawner, IGNORES_TERM).await;
            let grandchild = line(&mut stdout).await;
            let old = watchdog_of(std::process::id()).unwrap();
            send(old, Signal::KILL);
            let watchdog = || watchdog_of(std::process::id());
            mcpool_testkit::until("a new watchdog", watchdog, |new| {
                new.is_some_and(|new| new != old)
            })
            .await;
            let (second, ..) = shell(&spawner, "exec sleep 120").await;
            let (_child, _stdin, daemon) = with_daemon(shell(&spawner, STARTS_DAEMON).await).await;
            let _many = spawn_many(&spawner).await;
            let (_child, _stdin, late_daemon) =
                with_daemon(shell(&spawner, STARTS_DAEMON).await).await;
            let (_late, _stdin, mut stdout) = shell(&spawner, IGNORES_TERM).await;
            let (late, watchdog) =
                (line(&mut stdout).await, watchdog_of(std::process::id()).unwrap());
            let (first, second) = (first.pid(), second.pid());
            println!(
                "\nstarted {first} {grandchild} {second} {daemon} {late_daemon} {late} {watchdog}"
            );
            return tokio::time::sleep(Duration::from_secs(120)).await;
        }

        let program = std::env::current_exe().unwrap();
        let mut host =
            launch(program.to_str().unwrap(), &["--nocapture", "outlives_a_killed_host"]);
        host.env.insert(HOST.into(), "1".into());
        let (host, _stdin, mut stdout) = spawner.spawn("", &host, Arc::default()).await.unwrap();
        let started = loop {
            if let Some(pids) = line(&mut stdout).await.strip_prefix("started ") {
                break pids.to_owned();
            }
        };
        assert!(started.split(' ').all(|pid| is_running(pid.parse().unwrap())));
        let (bystander, _stdin, spared) = with_daemon(shell(&spawner, STARTS_DAEMON).await).await;
        send(host.pid(), Signal::KILL);
        for pid in started.split(' ') {
            until_gone(pid).await;
        }
        assert!(is_running(spared));
        bystander.stop().await;
    }
}
