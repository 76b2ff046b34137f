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
        inherited: None,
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
        let spell = |package: Package| {
            let version = package.version.map(|version| format!(" {version}"));
            format!("{} {}{}", package.ecosystem.name(), package.name, version.unwrap_or_default())
        };
        let found: Vec<_> = Invocation::packages(&launch(line)).into_iter().map(spell).collect();
        assert_eq!(found.join(", "), expected, "{line}");
    }
}

#[test]
fn fetching_keeps_the_launchers_options_and_drops_the_servers() {
    let fetch = |line| Invocation::fetch_arguments(&launch(line)).map(|words| words.join(" "));
    assert_eq!(
        fetch("npx --registry r files@1 --token t").unwrap(),
        "--registry r --package files@1 --yes -- node --version"
    );
    assert_eq!(fetch("uvx --from a tool --token t").unwrap(), "--from a python -S -c ");
    for line in ["node server.js", "npx --no-install tsx", "uvx --from /src tool"] {
        assert_eq!(fetch(line), None, "{line}");
    }
}
