use super::*;

/// Words are split at spaces, and `·` is a space within one.
fn launch(line: &str) -> CommandSpec {
    let mut words = line.split(' ').map(|word| word.replace('·', " "));
    let command = words.next().unwrap();
    CommandSpec {
        command,
        args: words.collect(),
        env: Default::default(),
        cwd: None,
        sandbox: None,
        ..Default::default()
    }
}

#[test]
fn packages_are_found_in_every_launchers_arguments() {
    for (line, expected) in [
        ("npx -y @scope/files@1.2.3 /data", "npm @scope/files 1.2.3"),
        ("/opt/bin/npx --registry https://r.example files@latest", "npm files"),
        ("npx files@^1.2.3", "npm files"),
        ("npx files@1.2", "npm files"),
        ("npx files@v1.2.3-rc.1+build", "npm files 1.2.3-rc.1"),
        ("npx alias@npm:real@2.0.0", "npm real 2.0.0"),
        ("npx -p one --package=two@1.0.0 -- tool -p three", "npm one, npm two 1.0.0"),
        ("npx files -p 8080", "npm files"),
        ("C:\\node\\NPX.CMD -y files", "npm files"),
        ("cmd /c npx -y files", "npm files"),
        ("env A=b bunx --bun files", "npm files"),
        ("sh -c cd·/x·&&·npx·'one'·|·uvx·two", "npm one, PyPI two"),
        ("pnpm --silent dlx files", "npm files"),
        ("npm exec --yes -- files", "npm files"),
        ("uvx --python 3.12 My_Server[cli,web]==1.0 --with x", "PyPI my-server 1.0"),
        ("uvx server@0.6.2", "PyPI server 0.6.2"),
        ("uvx server@latest", "PyPI server"),
        ("uvx --from server==1.* --with a[x,y],b>=1,<2 tool", "PyPI server, PyPI a, PyPI b"),
        ("uv --directory /x tool run server", "PyPI server"),
        ("pipx run --spec server==2 tool", "PyPI server 2"),
        ("pipx run server", "PyPI server"),
        ("npx ./local", ""),
        ("npx github:user/repository", ""),
        ("npx user/repository", ""),
        ("npx https://user:token@host.example/a.tgz", ""),
        ("uvx --from git+https://token@host.example/a tool", ""),
        ("uvx --from server·@·https://host.example/a.whl tool", ""),
        ("uv run server.py", ""),
        ("pnpm run start", ""),
        ("node npx files", ""),
        ("npx -p", ""),
    ] {
        assert_eq!(found(line), (expected.to_owned(), None), "{line}");
    }
}

/// The packages of a command line, and the option that makes them ambiguous.
fn found(line: &str) -> (String, Option<String>) {
    let spell = |package: Package| {
        let version = package.version.map(|version| format!(" {version}"));
        format!("{} {}{}", package.ecosystem.name(), package.name, version.unwrap_or_default())
    };
    let Fetched { packages, ambiguous_option } = Fetched::by(&launch(line));
    (Vec::from_iter(packages.into_iter().map(spell)).join(", "), ambiguous_option)
}

#[test]
fn the_value_of_an_option_is_not_the_package() {
    for (line, expected) in [
        ("uvx --override pins.txt server", "PyPI server"),
        ("uvx --build-constraint a --trusted-host b --config-settings c server", "PyPI server"),
        ("uv --preview-features a tool run --prerelease-package b server", "PyPI server"),
        ("uvx -qp 3.12 server", "PyPI server"),
        ("uvx -p3.12 -vv -wextra==1.0 server", "PyPI server, PyPI extra 1.0"),
        ("uv run --with extra --frozen server.py", "PyPI extra"),
        ("pipx run --python-args x --with extra -e server", "PyPI server, PyPI extra"),
        ("pipx run --spe=real tool", "PyPI tool, PyPI real"),
        ("npx --omit dev --fetch-retries 3 -yq --no-audit files", "npm files"),
        ("npm exec tool --package=files -- --package=argument", "npm files"),
        ("npm exec files --port 80", "npm files"),
        ("pnpm dlx -c files", "npm files"),
        ("pnpm --store-dir store dlx --allow-build x files", "npm files"),
        ("bunx --env-file vars --minimum-release-age 60 files", "npm files"),
        ("yarn dlx -q -p files tool", "npm files"),
        ("env A=b uvx --override my·pins server", "PyPI server"),
        ("sh -c uvx·--override·'my·pins'·server", "PyPI server"),
        ("sh -c bash·-c·\"cd·x;·npx·--cache·my\\·cache·files\"", "npm files"),
        ("cmd /c npx one && npx two", "npm one, npm two"),
        // None of these unknown options can change the package.
        ("uvx --new=value server", "PyPI server"),
        ("uvx --new --isolated server", "PyPI server"),
        ("uvx --new -- server argument", "PyPI server"),
        ("uvx --from server --new tool argument", "PyPI server"),
        ("pnpm --new value dlx files", "npm files"),
    ] {
        assert_eq!(found(line), (expected.to_owned(), None), "{line}");
    }
}

#[test]
fn both_readings_of_an_unknown_option_are_found() {
    for (line, expected, option) in [
        ("uvx --new one two three", "PyPI one, PyPI two", "--new"),
        ("uvx --new ./file --with extra server", "PyPI server, PyPI extra", "--new"),
        ("npx --new one --newer two three", "npm one, npm two, npm three", "--new"),
        ("npm exec --yes true files", "npm true, npm files", "--yes"),
    ] {
        assert_eq!(found(line), (expected.to_owned(), Some(option.to_owned())), "{line}");
    }
    let endless = format!("uvx {}server", "--new ./file ".repeat(1000));
    assert_eq!(found(&endless).1.as_deref(), Some("--new"));
}

#[test]
fn fetching_keeps_the_launchers_options_and_drops_the_servers() {
    let fetch = |line| fetch_arguments(&launch(line)).map(|words| words.join(" "));
    assert_eq!(
        fetch("npx --registry r files@1 --token t").unwrap(),
        "--registry r --package files@1 --yes -- node --version"
    );
    assert_eq!(fetch("uvx --from a tool --token t").unwrap(), "--from a python -S -c ");
    for line in ["node server.js", "npx --no-install tsx", "uvx --from /src tool"] {
        assert_eq!(fetch(line), None, "{line}");
    }
}
