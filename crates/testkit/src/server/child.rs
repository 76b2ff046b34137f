//! A scripted server as a child process.
//!
//! Cargo builds no helper executable for another crate's tests, so the child is the test's own
//! executable. The child turns into the server before `main`, where the test runner would start
//! printing.

use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use tokio::sync::mpsc;

use super::protocol::{Frame, MockProtocol};
use crate::{Event, Launch, Message, Quirk, Received, process};

pub const FOLDER_VARIABLE: &str = "SCRIPTED_SERVER";
pub const OWNER_VARIABLE: &str = "SCRIPTED_SERVER_OWNER";
const FORKED_VARIABLE: &str = "SCRIPTED_SERVER_FORKED";

// SAFETY: the loader calls each entry of these sections as a C function without a result.
#[allow(unsafe_code)]
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
static BEFORE_MAIN: extern "C" fn() = become_server_if_asked;

extern "C" fn become_server_if_asked() {
    let Some(dir) = env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else { return };
    if !dir.exists() {
        exit(1);
    }
    watch_owner(dir.clone());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime").block_on(serve(&dir));
    exit(0);
}

/// Exits once the test's process or the server's folder is gone. Even a stubborn server must not
/// outlive a test that failed to stop it.
fn watch_owner(dir: PathBuf) {
    let owner = env::var(OWNER_VARIABLE).ok().and_then(|pid| pid.parse().ok()).expect("an owner");
    thread::spawn(move || {
        while dir.exists() && process::exists(owner) {
            thread::sleep(Duration::from_millis(200));
        }
        exit(1);
    });
}

async fn serve(dir: &Path) {
    let protocol = MockProtocol::new(dir);
    let script = protocol.script();
    if script.has(Quirk::Launcher) && env::var_os(FORKED_VARIABLE).is_none() {
        protocol.ledger.record(Event::Launcher(std::process::id()));
        let mut server = Command::new(env::current_exe().expect("this executable"));
        server.env(FORKED_VARIABLE, "1").status().expect("the real server");
        return;
    }
    let mut terminate = process::Terminations::catch();
    protocol.ledger.record(Event::Started(Launch {
        pid: std::process::id(),
        args: env::args().skip(1).collect(),
        env: env::vars().collect(),
        cwd: env::current_dir().unwrap_or_default(),
    }));
    if script.has(Quirk::ExitsAtStart) {
        eprintln!("the disk is on fire");
        exit(3);
    }
    if script.has(Quirk::FloodsStderr) {
        eprint!("{}", format!("{}\n", "noise ".repeat(170)).repeat(1024));
    }
    if script.has(Quirk::Banner) {
        println!("Scripted server 1.0 is ready");
    }

    let (out, frames) = mpsc::unbounded_channel();
    let ending = if script.has(Quirk::CrLf) { "\r\n" } else { "\n" };
    thread::spawn(move || write_frames(frames, ending));
    let peer = protocol.new_peer("stdio".to_owned(), Some(out.clone()));
    let stubborn = script.has(Quirk::Stubborn);
    let read = async {
        let mut lines = read_lines(protocol.clone());
        if script.has(Quirk::SlowStart) {
            protocol.wait_at_gate("start").await;
        }
        while let Some(line) = lines.recv().await {
            protocol.receive(&peer, Message::new(line), out.clone());
        }
        protocol.ledger.record(Event::InputClosed);
        if stubborn {
            std::future::pending::<()>().await;
        }
    };
    let terminated = async {
        while terminate.next().await.is_some() {
            protocol.ledger.record(Event::Terminated);
            if !stubborn {
                return;
            }
        }
    };
    tokio::select! {
        () = read => {}
        () = terminated => {}
    }
}

/// The lines of stdin. Each is recorded on arrival, even while a slow start delays its handling.
fn read_lines(protocol: Arc<MockProtocol>) -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    thread::spawn(move || {
        io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| {
            protocol.ledger.record(Event::Received(Received::new(&line)));
            sender.send(line)
        })
    });
    lines
}

fn write_frames(mut frames: mpsc::UnboundedReceiver<Frame>, ending: &str) -> io::Result<()> {
    let mut stdout = io::stdout();
    while let Some(frame) = frames.blocking_recv() {
        match frame {
            Frame::Message(text) | Frame::Reply(text) => {
                stdout.write_all((text + ending).as_bytes())?;
            }
            Frame::Endless(start) => {
                stdout.write_all(start.as_bytes())?;
                loop {
                    stdout.write_all(&[b'x'; 64 * 1024])?;
                }
            }
            Frame::HangUp => process::close_stdout(),
            Frame::Die => exit(9),
            Frame::Suspend | Frame::Status(_) => panic!("that step needs HTTP"),
        }
    }
    Ok(())
}
