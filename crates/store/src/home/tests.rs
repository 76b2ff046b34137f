use super::*;

fn key(home: &Home, given: Option<&str>) -> Result<[u8; 32], HomeError> {
    home.credential(SECRET_KEY, given.map(Into::into), KEY_FILE, KEY_FORM, parse_keys)
        .map(|keys| keys[0])
}

#[cfg(unix)]
#[test]
fn folders_follow_the_platform() {
    let locate = |os, set: &[(&str, &str)]| {
        let variable = |name: &str| set.iter().find(|(n, _)| *n == name).map(|(_, v)| v.into());
        let home = Home::for_platform(os, variable, Some("/u".into())).unwrap();
        format!("{} {}", home.config.display(), home.state.display())
    };
    assert_eq!(locate("linux", &[]), "/u/.config/mcpool /u/.local/state/mcpool");
    assert_eq!(locate("linux", &[("MCPOOL_HOME", "/h"), ("XDG_STATE_HOME", "/s")]), "/h /h");
    let relative = [("XDG_CONFIG_HOME", "."), ("XDG_STATE_HOME", "/s")];
    assert_eq!(locate("linux", &relative), "/u/.config/mcpool /s/mcpool");
    assert!(locate("macos", &[]).starts_with("/u/Library/Application Support/mcpool "));
    assert_eq!(Home::for_platform("linux", |_| None, None), None);
}

#[test]
fn all_who_race_for_a_new_key_get_the_same() {
    let dir = tempfile::tempdir().unwrap();
    let home = Home::at(dir.path().join("new"));
    let start = std::sync::Barrier::new(16);
    let keys: Vec<_> = std::thread::scope(|scope| {
        let race = || (start.wait(), key(&home, None).unwrap()).1;
        let threads: Vec<_> = (0..16).map(|_| scope.spawn(race)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(keys.iter().all(|key| *key == keys[0]));
    assert_ne!(keys[0], key(&Home::at(dir.path()), None).unwrap());
    assert_eq!(fs::read_dir(home.state_dir()).unwrap().count(), 1);
    #[cfg(unix)]
    for (name, mode) in [("", 0o700), ("secret-key", 0o600)] {
        let metadata = fs::metadata(home.state_dir().join(name)).unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&metadata) & 0o777, mode);
    }
}

#[test]
fn a_damaged_key_is_reported_and_kept() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("secret-key");
    for damage in [&b""[..], b"abcd", b"\xff\0"] {
        fs::write(&path, damage).unwrap();
        assert!(matches!(key(&Home::at(dir.path()), None), Err(HomeError::Damaged { .. })));
        assert_eq!(fs::read(&path).unwrap(), damage);
    }
}

#[test]
fn a_given_key_is_checked_and_never_shown() {
    let dir = tempfile::tempdir().unwrap();
    let home = Home::at(dir.path());
    assert_eq!(key(&home, Some(&"0a".repeat(32))).unwrap(), [10; 32]);
    let error = key(&home, Some("nearly-secret")).unwrap_err().to_string();
    assert!(error.starts_with("MCPOOL_SECRET_KEY must be 64 hex") && !error.contains("nearly"));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}
