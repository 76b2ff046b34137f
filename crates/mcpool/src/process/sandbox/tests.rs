//! Real children in real sandboxes. They need a kernel with Landlock.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

use tokio::io::AsyncReadExt;

use super::*;
use crate::base::redact::Redactor;
use crate::config::{Config, DEFAULT_AGENT, ServerEndpoint, ServerEntry};
use crate::process::Spawner;

fn bash(sandbox: &str) -> Result<CommandSpec, String> {
    let text = format!("mcp_servers: {{s: {{command: bash, sandbox: {sandbox}}}}}");
    let config = Config::parse(&text).unwrap();
    let ServerEntry::Valid(server) = &config.agent(DEFAULT_AGENT).unwrap().servers[0] else {
        return Err(config.diagnostics()[0].to_string());
    };
    let ServerEndpoint::Stdio(launch) = server.resolve().unwrap().endpoint else { panic!() };
    Ok(launch)
}

fn restrictions(sandbox: &str) -> Result<platform::Restrictions, SandboxError> {
    let sandbox = bash(sandbox).unwrap().sandbox.unwrap();
    let grants = Grants::new(&SandboxPaths::default(), &sandbox, Path::new("/bin/sh"), &[])?;
    platform::Restrictions::new(&sandbox, &grants)
}

/// A folder that holds `read/`, `write/`, `outside/` and mcpool's `home/`, each with a `file`.
struct Fixture {
    dir: TempDir,
    spawner: Spawner,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        for name in ["read", "write", "outside", "home"] {
            fs::create_dir(dir.path().join(name)).unwrap();
            fs::write(dir.path().join(name).join("file"), name).unwrap();
        }
        let home = dir.path().join("home");
        let (cache_dir, hidden) = (Some(home.join("caches")), vec![home]);
        let sandbox_paths = SandboxPaths { cache_dir, hidden, ..SandboxPaths::default() };
        Self { dir, spawner: Spawner { sandbox_paths, ..Spawner::new(None) } }
    }

    /// What `script` prints, or why it did not start. `@` stands for the folder.
    async fn run(&self, sandbox: &str, script: &str) -> Result<String, String> {
        let expand = |text: &str| text.replace('@', self.dir.path().to_str().unwrap());
        let mut launch = bash(&expand(sandbox))?;
        launch.args = vec!["-c".to_owned(), r#"eval "$SCRIPT""#.to_owned()];
        launch.env.insert("SCRIPT".to_owned(), expand(script));
        let started = self.spawner.spawn("a/s", &launch, Arc::new(Redactor::new(vec![]))).await;
        let (child, _, mut stdout) = started.map_err(|error| error.to_string())?;
        let mut printed = String::new();
        stdout.read_to_string(&mut printed).await.unwrap();
        child.stop().await;
        self.spawner.wait_until_idle().await;
        Ok(printed.trim().to_owned())
    }

    async fn can(&self, sandbox: &str, script: &str) -> bool {
        let script = format!("({script}) >/dev/null; echo $?");
        self.run(sandbox, &script).await.unwrap() == "0"
    }
}

#[tokio::test]
async fn only_the_listed_paths_are_open() {
    let (fixture, sandbox) = (Fixture::new(), "{read: '@/read', write: '@/write'}");
    for script in ["cat @/read/file", "echo >@/write/new && mv @/write/new $TMPDIR", "ls /usr/bin"]
    {
        assert!(fixture.can(sandbox, script).await, "{script}");
    }
    for script in [
        "cat @/outside/file",
        "ls @/outside",
        "cat @/home/file",
        "cat $XDG_CACHE_HOME/../../../file || cat @/home/caches/../file",
        "ln -sf @/outside/file @/write/link && cat @/write/link",
        "ln -f @/outside/file @/write/hard",
        "cat /proc/$PPID/cmdline",
        "echo >@/read/file",
        "truncate -s 1 @/read/file",
        "echo >@/outside/new",
    ] {
        assert!(!fixture.can(sandbox, script).await, "{script}");
        assert!(fixture.can("false", script).await, "this fails without a sandbox too: {script}");
    }
}

#[tokio::test]
async fn the_home_is_private_and_deleted_and_the_cache_is_kept() {
    let fixture = Fixture::new();
    let script = "mkdir -p $UV_CACHE_DIR; echo -n x >>$UV_CACHE_DIR/a; echo -n x >>~/a; \
                  echo $(cat $UV_CACHE_DIR/a) $(cat a) $HOME";
    fixture.run("true", script).await.unwrap();
    let printed = fixture.run("true", script).await.unwrap();
    let home = printed.strip_prefix("xx x ").expect(&printed);
    assert!(!Path::new(home).exists());
    assert!(fixture.run("{network: false}", script).await.unwrap().starts_with("x x "));
}

#[tokio::test]
async fn what_would_open_mcpools_own_files_does_not_start() {
    let fixture = Fixture::new();
    let path = |name| fixture.dir.path().join(name);
    fixture.spawner.sandbox_paths.config_files.lock().push(path("read/file"));
    symlink(path("home"), path("outside/alias")).unwrap();
    symlink(path("outside"), path("write/link")).unwrap();
    for (sandbox, reason) in [
        ("{read: '@'}", "mcpool's own"),
        ("{read: '@/home/file'}", "mcpool's own"),
        ("{write: '@/outside/alias'}", "mcpool's own"),
        ("{write: '@/read'}", "mcpool's own"),
        ("{write: '@/write', read: '@/write/link/file'}", "can replace"),
        ("{read: '@/absent'}", "create it"),
        ("{netwrok: false}", "did you mean `network`"),
        ("{network: nope}", "true or false"),
    ] {
        let refusal = fixture.run(sandbox, "echo ran").await.unwrap_err();
        assert!(refusal.contains(reason), "{sandbox}: {refusal}");
    }
}

#[tokio::test]
async fn without_the_network_neither_tcp_nor_udp_reaches_loopback() {
    let fixture = Fixture::new();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0"), UdpSocket::bind("127.0.0.1:0"));
    let (tcp, udp) = (tcp.unwrap(), udp.unwrap());
    for (protocol, address) in [("tcp", tcp.local_addr()), ("udp", udp.local_addr())] {
        let script = format!("echo >/dev/{protocol}/127.0.0.1/{}", address.unwrap().port());
        assert!(fixture.can("true", &script).await, "{script}");
        assert!(!fixture.can("{network: false}", &script).await, "{script}");
    }
}

#[tokio::test]
async fn limits_hold_even_for_root() {
    let fixture = Fixture::new();
    let sandbox = "{max_memory: 64MiB, max_open_files: 32, max_file_size: 4KiB, max_cpu_time: 9}";
    let shown =
        fixture.run(sandbox, "echo $(ulimit -d) $(ulimit -n) $(ulimit -t) $(ulimit -c)").await;
    assert_eq!(shown.unwrap(), "65536 32 9 0");
    assert!(fixture.can(sandbox, "head -c 4096 /dev/zero >a").await);
    assert!(!fixture.can(sandbox, "head -c 4097 /dev/zero >a").await);
    assert!(!fixture.can(sandbox, "ulimit -n 33").await);
}

#[test]
fn a_unix_socket_outside_is_reached_only_if_that_is_allowed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("socket");
    let _listener = UnixListener::bind(&path).unwrap();
    for (sandbox, is_reached) in [("true", false), ("{unix_sockets: true, network: false}", true)] {
        let (restrictions, path) = (restrictions(sandbox).unwrap(), path.clone());
        let confined =
            std::thread::spawn(move || restrictions.apply().map(|()| UnixStream::connect(path)));
        assert_eq!(confined.join().unwrap().unwrap().is_ok(), is_reached, "{sandbox}");
    }
}

#[test]
fn without_landlock_no_sandbox_is_made() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let rules = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
    let (absent, machine) = (SeccompAction::Errno(libc::ENOSYS as u32), env::consts::ARCH);
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, absent, machine.try_into().unwrap());
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    let as_on_an_old_kernel = std::thread::spawn(move || {
        seccompiler::apply_filter(&filter).unwrap();
        restrictions("true").err().map(|error| error.to_string())
    });
    let refusal = as_on_an_old_kernel.join().unwrap().unwrap();
    assert!(refusal.contains("cannot be enforced: it needs Linux 6.2"), "{refusal}");
}

/// The filter replaces Landlock's rules on sockets before Linux 7.1. It binds only its own thread.
#[test]
fn the_filter_for_older_kernels_leaves_only_connected_pairs() {
    let dir = tempfile::tempdir().unwrap();
    let (path, filter) = (dir.path().join("socket"), platform::socket_filter(true, false));
    let (_listener, filter) = (UnixListener::bind(&path).unwrap(), filter.unwrap().unwrap());
    UnixStream::connect(&path).unwrap();
    let filtered = std::thread::spawn(move || {
        seccompiler::apply_filter(&filter).unwrap();
        assert!(UnixStream::connect(path).is_err() && UnixDatagram::pair().is_err());
        assert!(UnixStream::pair().is_ok() && TcpListener::bind("127.0.0.1:0").is_ok());
    });
    filtered.join().unwrap();
}
