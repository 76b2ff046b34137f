use mcpool::{AgentSpec, BoxError, Config, FailureKind, Pool, async_trait};
use serde_json::json;

use super::internal::{Explainer, Explanation, Sample};
use super::*;
use crate::rules::DEFAULT_AGENT;

fn compile_error(rule: &str) -> String {
    let config = Config::parse(&format!("policies:\n  - {rule}"));
    config.and_then(|config| Policy::validate(&config)).expect_err(rule).diagnostic().summary()
}

fn explain(rules: &str, sample: Sample) -> Explanation {
    let config = Config::parse(&format!("policies: {rules}")).unwrap();
    let explainer =
        Explainer::new(&config, DEFAULT_AGENT, config.agent(DEFAULT_AGENT).unwrap()).unwrap();
    explainer.explain(&Sample { server: "s", is_trusted: true, ..sample })
}

/// The value of a condition on these arguments, or why it could not be evaluated.
fn evaluate_condition(when: &str, arguments: &str) -> Result<bool, String> {
    let rules = json!([{"when": when, "action": "deny"}]).to_string();
    let explained =
        explain(&rules, Sample { name: "t", arguments: arguments.as_bytes(), ..Sample::default() });
    explained.reason.map_or(Ok(explained.decision == "deny"), Err)
}

#[test]
fn a_doubtful_rule_is_refused_with_its_line_and_a_fix() {
    let cases = [
        ("{tool: a, action: deny}", "did you mean `tools`?"),
        ("{tools: a, action: dney}", "did you mean `deny`?"),
        ("{tools: a}", "does nothing"),
        ("{tools: , action: allow}", "has no value"),
        ("{tools: [], action: allow}", "matches nothing"),
        ("deny", "must be a map"),
        ("{when: 'args.', action: deny}", "not CEL"),
        ("{when: 'arg.x', action: deny}", "no variable `arg`"),
        ("{when: 'principal.name == 1', action: deny}", "its fields are id, user"),
        ("{when: 'args.x.startswith(\"a\")', action: deny}", "no function `startswith`"),
        ("{when: 'args.x.matches(\"(\")', action: deny}", "unclosed group"),
        ("{when: 'args.x.matches(args.y)', action: deny}", "written out"),
        ("{when: result.is_error, action: deny}", "phase: result"),
        ("{redact: 'a*'}", "empty text"),
        ("{action: deny, label: x}", "never happen"),
        ("{action: allow, approver: caller}", "action: ask"),
        ("{label: a, scope: users}", "did you mean `user`?"),
        ("{rate: {calls: 1, per: 1}, scope: user}", "takes `by`"),
        ("{rate: {calls: 1}}", "needs `calls` and `per`"),
        ("{webhook: {timeout: 1}}", "needs a `url`"),
        ("{webhook: {url: 'http://localhost', timout: 1}}", "did you mean `timeout`?"),
    ];
    for (rule, expected) in cases {
        let error = compile_error(rule);
        assert!(error.starts_with("line 2") && error.contains(expected), "{rule}: {error}");
    }
}

#[test]
fn an_expression_of_any_shape_is_refused_or_compiled_within_a_threads_stack() {
    let nested = |open: &str, close: &str| {
        let times = 4000 / (open.len() + close.len());
        format!("{}args{}", open.repeat(times), close.repeat(times))
    };
    for when in [
        nested("(", ")"),
        nested("[", "]"),
        nested("", "+1"),
        nested("", ".a"),
        nested("", "[0]"),
        nested("true?1:", ""),
        nested("f(", ""),
        "1".repeat(5000),
    ] {
        assert!(
            compile_error(&json!({"when": when, "action": "deny"}).to_string())
                .contains("in `when`")
        );
    }
    assert!(
        evaluate_condition(&format!("{}1{} == 2", "(".repeat(20), ")".repeat(20)), "{}").is_ok()
    );
    assert_eq!(evaluate_condition(&format!("0{} == 28", "+1".repeat(28)), "{}"), Ok(true));
}

#[test]
fn a_condition_sees_numbers_and_text_as_the_server_will() {
    for (when, arguments) in [
        ("args.n == 9007199254740993", r#"{"n":9007199254740993}"#),
        ("args.n != 9007199254740992", r#"{"n":9007199254740993}"#),
        ("args.n > 100", r#"{"n":18446744073709551615}"#),
        ("args.n > 100", r#"{"n":123456789012345678901234567890}"#),
        ("args.n > 100 && args.n == 1000", r#"{"n":1e3}"#),
        ("args.s == 'é/' && matches(args.s, '^é')", r#"{"s":"\u00e9\/"}"#),
        ("args.items.exists(it, it.path.lowerAscii() == 'a')", r#"{"items":[{"path":"A"}]}"#),
        ("args.exists(key, key == 'x') && size(args) == 2", r#"{"x":1,"y":2}"#),
        (r"args.s.matches(r'\bDROP\b')", r#"{"s":"请DROP表"}"#),
        ("args.x == 1", r#"{"x":1,"unread":{"a":1,"A":2}}"#),
    ] {
        assert_eq!(evaluate_condition(when, arguments), Ok(true), "{when}");
    }
}

#[test]
fn what_a_condition_cannot_evaluate_denies() {
    let many = format!(r#"{{"x":[{}0]}}"#, "0,".repeat(50_000));
    for (when, arguments) in [
        ("args.x", r#"{"x":"sesame"}"#),
        ("args.x > 5", r#"{"x":"sesame"}"#),
        ("args.x.matches('a')", r#"{"x":["sesame"]}"#),
        ("int(args.x) > 5", r#"{"x":"sesame"}"#),
        ("has(args.o.key)", r#"{"o":{"\u212aey":1}}"#),
        ("'force' in args", r#"{"FORCE":1}"#),
        ("args[?'force'].orValue(false)", r#"{"Force":true}"#),
        ("args.?force.orValue(false)", r#"{"Force":true}"#),
        ("[args].exists(it, has(it.force))", r#"{"Force":true}"#),
        ("args.items.exists(it, has(it.path))", r#"{"items":[{"Path":"a"}]}"#),
        ("size(args.o) > 5", r#"{"o":{"a":1,"a":2}}"#),
        ("size(args.x) == 0", &many),
    ] {
        assert!(
            evaluate_condition(when, arguments).is_err_and(|error| !error.contains("sesame")),
            "{when}"
        );
    }
}

#[test]
fn an_argument_that_a_rule_reads_must_have_the_type_in_the_schema() {
    let schema = json!({
        "properties": {
            "id": {"type": "integer"},
            "ids": {"type": "array", "items": {"$ref": "#/properties/id"}},
            "options": {"anyOf": [{"$ref": "#/$defs/options"}, {"type": "null"}]},
            "mode": {"enum": ["fast", "safe"]},
        },
        "$defs": {"options": {"type": "object", "properties": {"force": {"type": "boolean"}}}},
    });
    let definition = json!({"inputSchema": schema}).to_string();
    for (when, arguments, fault) in [
        ("args.id in [1, 2]", r#"{"id":"1"}"#, Some(r#""id" is a string"#)),
        ("args.id in [1, 2]", r#"{"id":true}"#, Some("a boolean")),
        ("args.id in [1, 2]", r#"{"id":null}"#, Some("null")),
        ("1 in args.ids", r#"{"ids":[3,"1"]}"#, Some(r#""ids.1" is a string"#)),
        ("args.options == true", r#"{"options":"{}"}"#, Some("a string")),
        ("args.options.force == true", r#"{"options":{"force":1}}"#, Some("options.force")),
        ("args.exists(key, args[key] == 'fast')", r#"{"mode":["fast"]}"#, Some("an array")),
        ("args.id in [1, 2]", r#"{"id":3.0,"mode":7}"#, None),
        ("args.?options.?force.orValue(false)", r#"{"options":null}"#, None),
        ("args.undeclared == 1", r#"{"undeclared":"1"}"#, None),
    ] {
        let rules = json!([{"when": when, "action": "deny"}]).to_string();
        let (arguments, definition) = (arguments.as_bytes(), Some(definition.as_bytes()));
        let explained =
            explain(&rules, Sample { name: "t", arguments, definition, ..Sample::default() });
        assert_eq!(explained.decision, if fault.is_some() { "deny" } else { "allow" }, "{when}");
        let reason = explained.reason.unwrap_or_default();
        assert!(reason.contains(fault.unwrap_or_default()), "{when}: {reason}");
    }
}

#[test]
fn a_condition_sees_the_text_of_json_inside_a_result() {
    let rules = r"[{phase: result, when: 'result.text.matches(r''\bKEY\b'')', action: deny}]";
    let body = json!({"body": "a\nKEY"});
    for text in [body.to_string(), format!("The tool failed: {body}")] {
        let result = json!({"content": [{"type": "text", "text": text}]}).to_string();
        let result = Some(result.as_bytes());
        let explained = explain(rules, Sample { arguments: b"{}", result, ..Sample::default() });
        assert_eq!((explained.decision, explained.reason), ("deny", None), "{text}");
    }
}

#[test]
fn a_union_lets_no_value_pass_that_its_server_may_convert() {
    let of = |name: &str| json!({"type": name});
    let numbered = |name| json!({"type": "object", "properties": {"number": of(name)}});
    let paths = json!({"anyOf": [of("string"), of("array")]});
    let account = json!({"anyOf": [numbered("integer"), numbered("string"), of("null")]});
    let zod_optional = json!({"anyOf": [{"not": {}}, of("number")]});
    let extensible = json!({"patternProperties": {"^x-": of("string")}});
    for (schema, value, decision) in [
        (&paths, json!("/srv"), "allow"),
        (&paths, json!(["/srv"]), "allow"),
        (&paths, json!(r#"["/etc"]"#), "deny"),
        (&of("string"), json!("[1]"), "allow"),
        (&json!({"anyOf": [of("string"), of("integer")]}), json!("1"), "allow"),
        (&account, json!({"number": 1}), "allow"),
        (&account, json!({"number": "DE89"}), "allow"),
        (&account, json!({"number": "1"}), "deny"),
        (&zod_optional, json!(1), "allow"),
        (&zod_optional, json!("1"), "deny"),
        (&extensible, json!({"count": 1}), "allow"),
        (&extensible, json!({"x-count": 1}), "deny"),
    ] {
        let definition = json!({"inputSchema": {"properties": {"v": schema}}}).to_string();
        let arguments = json!({"v": value}).to_string();
        let (arguments, definition) = (arguments.as_bytes(), Some(definition.as_bytes()));
        let sample = Sample { name: "t", arguments, definition, ..Sample::default() };
        let explained = explain("[{when: 'args.v == 2', action: deny}]", sample);
        assert_eq!(explained.decision, decision, "{value} as {schema}");
    }
}

#[test]
fn an_allow_needs_every_reading_of_a_uri() {
    let decide = |pattern: &str, name| {
        let rules =
            json!([{"resources": pattern, "action": "allow"}, {"default": "deny"}]).to_string();
        explain(&rules, Sample { kind: "resource", name, arguments: b"{}", ..Sample::default() })
            .decision
    };
    assert_eq!(decide("file:///docs/*", "file:///docs/a%20b?page=2"), "allow");
    assert_eq!(decide("s__*", "note:1"), "allow");
    for name in [
        "file:///docs/../key",
        "file:///docs/%2E%2E/key",
        "file:///DOCS/a",
        "file:///key#/../docs/a",
        "file:///docs/a?/../../key",
    ] {
        assert_eq!(decide("file:///docs/*", name), "deny", "{name}");
    }
    assert_eq!(decide("other__*", "other__a:b"), "deny");
}

#[test]
fn a_caller_cannot_lower_a_counter() {
    let decide = |arguments| {
        explain("[{count: {spent: args.n}}]", Sample { arguments, ..Sample::default() }).decision
    };
    assert_eq!(
        [decide(br#"{"n":5}"#), decide(br#"{"n":-5}"#), decide(br#"{"n":0.5}"#)],
        ["allow", "deny", "deny"]
    );
}

struct DenyByName;

#[async_trait]
impl Check for DenyByName {
    async fn before(&self, call: &Call<'_>) -> Result<Decision, BoxError> {
        match call.name() {
            "refused" => {
                Ok(Decision::Deny(format!("Not for {}.", call.user().unwrap_or_default())))
            }
            "broken" => Err("it broke".into()),
            _ => Ok(Decision::Allow),
        }
    }
}

#[tokio::test]
async fn a_pool_with_rules_denies_every_call_until_a_policy_is_attached() {
    let config = "
        mcp_servers: {s: {command: /nonexistent/server, prefix: '', forward_unlisted: true}}
        policies: [{tools: s__listed, action: deny}]";
    let pool = Pool::new(Config::parse(config).unwrap());
    let call = async |agent: &str, name: &str| {
        let agent = pool.agent(agent).unwrap().for_user("ada");
        match agent.call_with_handlers(&agent.route_to("s", name).unwrap(), b"{}", None).await {
            Err(mcpool::Error::Failed(failure)) => (failure.kind(), failure.to_string()),
            other => panic!("{other:?}"),
        }
    };
    let is_denied = |(kind, text): (FailureKind, String), part: &str| {
        kind == FailureKind::Denied && text.contains(part)
    };
    assert!(is_denied(call("default", "other").await, "mcpool_gateway::policy::Policy"));

    Policy::builder().check("picky", DenyByName).attach(&pool).unwrap();
    assert_eq!(call("default", "other").await.0, FailureKind::Unavailable);
    assert!(is_denied(call("default", "listed").await, "\"#1\""));
    assert!(is_denied(call("default", "refused").await, "Not for ada."));
    assert!(is_denied(call("default", "broken").await, "no decision"));
    pool.put_agent(
        "faulty",
        AgentSpec::parse("{servers: [s], policies: [{action: alow}]}").unwrap(),
    )
    .unwrap();
    assert!(is_denied(call("faulty", "other").await, "at fault"));
}
