//! Opening a page in the user's browser.

use std::process::{Command, Stdio};

/// Opens `url` in the browser, and returns whether a browser was started. The URL is passed as one
/// argument, and no shell sees it.
pub fn open(url: &str) -> bool {
    let is_set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let mut command = match is_set("BROWSER") {
        Some(browser) => Command::new(browser),
        None if cfg!(target_os = "macos") => Command::new("open"),
        None if cfg!(windows) => {
            let mut command = Command::new("rundll32");
            command.arg("url.dll,FileProtocolHandler");
            command
        }
        None if is_set("DISPLAY").or(is_set("WAYLAND_DISPLAY")).is_some() => {
            Command::new("xdg-open")
        }
        None => return false,
    };
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(|mut browser| std::thread::spawn(move || browser.wait())).is_ok()
}
