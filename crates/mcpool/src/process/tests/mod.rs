//! Real children, most of them shell scripts.

mod commands;
mod lifetime;
mod logs;

use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::io::AsyncReadExt;

use super::*;

fn launch(command: &str, args: &[&str]) -> CommandSpec {
    CommandSpec {
        command: command.to_owned(),
        args: args.iter().map(|arg| (*arg).to_owned()).collect(),
        ..Default::default()
    }
}

async fn shell(spawner: &Spawner, script: &str) -> (Child, Stdin, Stdout) {
    let redactor = Arc::new(Redactor::new(vec!["hunter2222".into()]));
    spawner.spawn("agent/server", &launch("sh", &["-c", script]), redactor).await.unwrap()
}

async fn line(stdout: &mut Stdout) -> String {
    let mut line = String::new();
    loop {
        match stdout.read_u8().await.unwrap() {
            b'\n' => return line,
            byte => line.push(byte.into()),
        }
    }
}

fn send(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}
