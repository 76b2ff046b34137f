use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::*;

fn prepare(launch: &CommandSpec, parent: &[(&str, &str)]) -> Result<Command, SpawnError> {
    command::prepare(launch, parent.iter().map(|(name, value)| (name.into(), value.into())))
}

fn install(path: &Path, text: &str, mode: u32) -> String {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn a_child_gets_only_harmless_and_named_variables() {
    let mut launch = launch("/bin/sh", &[]);
    launch.env.extend([("OWN".into(), "1".into()), ("LANG".into(), "C".into())]);
    let parent =
        [("PATH", "/x"), ("LANG", "de"), ("XDG_A", "a"), ("windir", "w"), ("AWS_SECRET", "s")];
    let command = prepare(&launch, &parent).unwrap();
    let variables: Vec<String> = command
        .get_envs()
        .map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()))
        .collect();
    assert_eq!(variables, ["LANG=C", "OWN=1", "PATH=/bin:/x", "XDG_A=a", "windir=w"]);
}

#[test]
fn a_program_is_sought_where_the_child_would_seek_it() {
    let dir = tempfile::tempdir().unwrap();
    let home = dir.path().to_str().unwrap();
    install(&dir.path().join("a/tool"), "", 0o644);
    let tool = install(&dir.path().join("b/tool"), "", 0o755);
    let npx = install(&dir.path().join(".local/bin/npx"), "", 0o755);
    for (command, expected) in
        [("tool", &tool), ("~/b/tool", &tool), ("./b/tool", &tool), ("npx", &npx)]
    {
        let mut launch = launch(command, &[]);
        launch.env.insert("PATH".into(), format!("{home}/a:{home}/b"));
        launch.cwd = Some("~".into());
        let command = prepare(&launch, &[("HOME", home), ("PATH", "/bin")]).unwrap();
        assert_eq!(command.get_program(), expected.as_str());
    }
}

#[tokio::test]
async fn a_failed_start_names_the_cause_and_leaves_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let text = install(&dir.path().join("text"), "", 0o644);
    let script = install(&dir.path().join("script"), "#!/no/such/python\n", 0o755);
    let spawner = Spawner::new(None);
    for (launch, expected) in [
        (launch("no-such-server", &[]), "\"no-such-server\" was not found; install it"),
        (launch("npx -y @a/b", &[]), "the rest is `args`"),
        (launch(&text, &[]), "chmod +x"),
        (launch(&script, &[]), "`#!` line"),
        (launch("sh", &["a\0b"]), "check `command`, `args` and `env`"),
        (CommandSpec { cwd: Some("/no/such/dir".into()), ..launch("sh", &[]) }, "\"/no/such/dir\""),
    ] {
        // Another test's child may hold the new script open for a moment, which is transient.
        let mut attempts = 0;
        let error = loop {
            let error = spawner.spawn("", &launch, Arc::default()).await.err().unwrap();
            attempts += 1;
            if error.is_permanent() || attempts == 1000 {
                break error;
            }
        };
        assert!(error.is_permanent() && error.to_string().contains(expected), "{error}");
    }
    spawner.wait_until_idle().await;
}
