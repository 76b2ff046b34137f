use super::definition::{Manager, Service};

fn service(word: &str) -> Service {
    Service {
        line: vec!["/my tools/mcpool".into(), word.into()],
        variables: [("PATH".into(), word.into())].into(),
        user_home: "/home/a".into(),
        state: "/state".into(),
        user: "501".into(),
    }
}

#[test]
fn an_argument_stays_text_for_every_manager() {
    let word = r#"a "b" <&> 5% $X\"#;
    for (os, expected) in [
        ("linux", r#"ExecStart=:"/my tools/mcpool" "a \"b\" <&> 5%% $X\\""#),
        ("macos", r#"<string>a "b" &lt;&amp;&gt; 5% $X\</string></array>"#),
        ("windows", r#"--headless "/my tools/mcpool" "a \"b\" &lt;&amp;&gt; 5% $X\\"<"#),
    ] {
        let manager = Manager::of(os).unwrap();
        let text = manager.define(&service(word)).map(|it| it.text).unwrap_or_default();
        assert!(text.contains(expected), "{text}");
        assert!(manager.define(&service("a\nExecStart=b")).is_err());
    }
}
