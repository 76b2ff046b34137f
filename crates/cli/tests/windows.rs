//! What only Windows has: access lists, and launchers that are `.cmd` files.
#![cfg(windows)]
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;

use mcpool_testkit::*;
use serde_json::json;
use windows_sys::Win32::Security::Authorization::{GetSecurityInfo, SE_KERNEL_OBJECT};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, DACL_SECURITY_INFORMATION, EqualSid, GetAce, IsWellKnownSid,
    OWNER_SECURITY_INFORMATION, WinLocalSystemSid,
};

/// Whether an object's access list names only its owner, and perhaps the system, which Wine adds.
fn is_for_its_owner_alone(object: &File) -> bool {
    let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), null_mut());
    let wanted = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    // SAFETY: the pointers lead into the descriptor, which is never freed.
    unsafe {
        let handle = object.as_raw_handle();
        let status = GetSecurityInfo(
            handle,
            SE_KERNEL_OBJECT,
            wanted,
            &mut owner,
            null_mut(),
            &mut list,
            null_mut(),
            &mut descriptor,
        );
        assert_eq!(status, 0);
        !list.is_null()
            && (0..u32::from((*list).AceCount)).all(|at| {
                let mut entry = null_mut();
                GetAce(list, at, &mut entry);
                let who = (&raw mut (*entry.cast::<ACCESS_ALLOWED_ACE>()).SidStart).cast();
                EqualSid(who, owner) != 0 || IsWellKnownSid(who, WinLocalSystemSid) != 0
            })
    }
}

#[tokio::test]
async fn the_token_and_the_pipe_are_their_owners_alone() {
    let home = Home::new(env!("CARGO_BIN_EXE_mcpool"), json!({}));
    let _editor = home.stdio(ClientOptions::new(Era::Legacy, Via::Stdio)).await;
    let mut files = fs::read_dir(home.path().join("daemons")).unwrap().map(|it| it.unwrap().path());
    let address = files.find(|it| it.extension().is_some_and(|kind| kind == "sock")).unwrap();
    let pipe = File::open(fs::read_to_string(address).unwrap()).unwrap();
    assert!(is_for_its_owner_alone(&pipe));
    assert!(is_for_its_owner_alone(&File::open(home.path().join("daemon-token")).unwrap()));
    assert!(!is_for_its_owner_alone(&File::open(home.config_file()).unwrap()));
}

#[tokio::test]
async fn a_cmd_launcher_is_found_by_pathext_and_its_arguments_stay_text() {
    let (server, tools) = (Server::stdio(Script::legacy()), tempfile::tempdir().unwrap());
    let program = std::env::current_exe().unwrap();
    // Like npm, this has a script for POSIX shells under the bare name.
    fs::write(tools.path().join("npx"), "#!/bin/sh\n").unwrap();
    fs::write(tools.path().join("npx.cmd"), format!("@\"{}\" %*\r\n", program.display())).unwrap();
    let args = ["two words", "a&echo injected", "x|y", "<in>", "100^", "https://h/?a=1&b=2"];
    let entry =
        server.entry_with(json!({"command": "npx", "args": args, "env": {"PATH": tools.path()}}));
    let home = Home::new(
        env!("CARGO_BIN_EXE_mcpool"),
        json!({"mcp_servers": {"s": entry}, "startup_wait": 100}),
    );
    assert_eq!(home.run(&["call", "s__echo", "text=a"]).await.code, Some(0));
    assert_eq!(server.ledger().launches()[0].args, args);
    server.wait_for_exit().await;
}
