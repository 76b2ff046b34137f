use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use super::*;

#[tokio::test]
async fn the_stderr_tail_is_redacted_and_printable() {
    let spawner = Spawner::new(None);
    let script = r"printf 'key hunter' >&2; printf '2222\n\n\033[2J\377 \033[1mend' >&2";
    let (child, ..) = shell(&spawner, script).await;
    spawner.wait_until_idle().await;
    assert_eq!(child.stderr_tail().await, "key [REDACTED] | \\u{1b}[2J\u{fffd} end");
}

#[tokio::test]
async fn a_flood_on_stderr_blocks_nothing_and_stays_bounded() {
    let dir = tempfile::tempdir().unwrap();
    let spawner = Spawner::new(Some(dir.path().into()));
    let script = "(head -c 3000000 /dev/zero; yes | head -c 3000000; echo last) >&2; echo done";
    let (child, _, mut stdout) = shell(&spawner, script).await;
    assert_eq!(line(&mut stdout).await, "done");
    spawner.wait_until_idle().await;
    let tail = child.stderr_tail().await;
    assert!(tail.ends_with("y | last") && tail.len() < 100, "{tail}");
    let files = fs::read_dir(dir.path()).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(bytes < 3 * log::ROTATE_BYTES, "{bytes}");
}

#[tokio::test]
async fn the_log_is_private_redacted_and_rotated() {
    let dir = tempfile::tempdir().unwrap();
    let path = server_log_path(dir.path(), "agent/server");
    let spawner = Spawner::new(Some(dir.path().into()));
    let (child, stdin, _) = shell(&spawner, "echo with hunter2222 >&2; read _; exit 4").await;
    child.log_line("junk\nforged hunter2222");
    drop(stdin);
    spawner.wait_until_idle().await;

    let text = fs::read_to_string(&path).unwrap();
    let entries: Vec<&str> = text.lines().map(|line| line.split_once(' ').unwrap().1).collect();
    assert!(entries[0].starts_with("--- started /"), "{text}");
    assert!(entries.contains(&"with [REDACTED]"), "{text}");
    assert!(entries.contains(&r"junk\rforged [REDACTED]"), "{text}");
    assert!(text.contains("exited with status 4"), "{text}");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

    fs::write(&path, vec![b'\n'; log::ROTATE_BYTES as usize]).unwrap();
    for line in ["older", "newer"] {
        child.log_line(line);
        spawner.wait_until_idle().await;
    }
    assert!(fs::read_to_string(path.with_extension("log.1")).unwrap().ends_with(" older\n"));
    assert_eq!(fs::read_to_string(&path).unwrap().split_once(' ').unwrap().1, "newer\n");
}

#[test]
fn every_name_has_its_own_file_inside_the_folder() {
    let names = ["a/b", "a-b", "A/b", "../../etc/passwd", "", "\0", &"é".repeat(999)];
    let paths = names.map(|name| server_log_path(Path::new("/logs"), name));
    assert!(paths.iter().all(|path| path.parent() == Some(Path::new("/logs"))));
    assert!(paths.iter().all(|path| path.as_os_str().len() < 120));
    let distinct: std::collections::HashSet<_> =
        paths.iter().map(|path| path.as_os_str().to_ascii_lowercase()).collect();
    assert_eq!(distinct.len(), names.len());
}

#[test]
fn timestamps_follow_the_calendar() {
    let at = |millis| log::timestamp(SystemTime::UNIX_EPOCH + Duration::from_millis(millis));
    assert_eq!(at(951_868_799_007), "2000-02-29T23:59:59.007Z");
    assert_eq!(at(1_798_761_600_000), "2027-01-01T00:00:00.000Z");
}
