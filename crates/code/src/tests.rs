use std::time::Duration;

use serde_json::json;

use super::*;

const LIMITS: Limits = Limits {
    compute: Duration::from_secs(60),
    memory_bytes: 16 << 20,
    output_bytes: 1000,
    calls: 10,
};

/// Runs `code` with tools that return their arguments, but for `fail`. Returns once the script's
/// thread has ended.
async fn run_within(limits: Limits, code: &str) -> (String, Result<(), ScriptError>) {
    let (place, freed) = tokio::sync::oneshot::channel::<()>();
    let (mut script, mut lines) = (Script::start(code.into(), limits, place).unwrap(), Vec::new());
    let outcome = loop {
        match script.next().await {
            Event::Call(call) if call.tool == "fail" => {
                script.settle(call.id, Err(r#"{"kind":"denied","message":"No."}"#.into()));
            }
            Event::Call(call) => script.settle(call.id, Ok(call.arguments)),
            Event::Printed(line) => lines.push(line),
            Event::Ended(outcome) => break outcome,
        }
    };
    // The handle is kept, so that the thread keeps its priority on a busy machine.
    script.settle(0, Ok("0".into()));
    freed.await.unwrap_err();
    (lines.join("\n"), outcome)
}

async fn printed(code: &str) -> String {
    let (output, outcome) = run_within(LIMITS, code).await;
    outcome.map_or_else(|error| error.to_string(), |()| output)
}

#[tokio::test]
async fn values_pass_between_calls_and_come_back_as_text() {
    for (code, expected) in [
        ("console.log('a', 1, [2]); return {b: new Set([3])}", "a 1 [2]\n{\"b\":[3]}"),
        ("return Promise.all([1, 2].map(n => tools['a-b']({n})))", r#"[{"n":1},{"n":2}]"#),
        ("return tools.a(await tools.b({id: 9007199254740993n}))", r#"{"id":9007199254740993}"#),
        ("tools.a().then(() => console.log('late')); return 'early'", "early\nlate"),
        ("try { await tools.fail() } catch (e) { return e.kind + e.tool }", "deniedfail"),
        ("return 'a\0b'.length + '\\ud800' // a comment", "3\u{fffd}"),
    ] {
        assert_eq!(printed(code).await, expected, "{code}");
    }
}

#[tokio::test]
async fn a_fault_is_named_with_its_line() {
    for (code, expected) in [
        ("1;\nawait tools.fail()", "ToolError (denied, from fail) at line 2: No."),
        ("1;\n\nlet x: number", "SyntaxError at line 3"),
        ("await tools.a(1)", "a takes one object"),
        ("return [tools.a()]", "await it first"),
        ("throw {odd: 1}", r#"{"odd":1}"#),
        ("await new Promise(() => {})", "never settle"),
        ("const f = () => f(); f()", "RangeError"),
        ("JSON.parse('['.repeat(1e6))", "Error"),
    ] {
        let said = printed(code).await;
        assert!(said.contains(expected), "{code}: {said}");
    }
}

#[tokio::test]
async fn a_script_reaches_nothing_outside() {
    let names = "require process fetch std os Deno XMLHttpRequest WebSocket setTimeout scriptArgs";
    let present = format!("return '{names}'.split(' ').filter(name => name in globalThis)");
    assert_eq!(printed(&present).await, "[]");
    for module in ["fs", "qjs:os", "./prelude.js"] {
        assert!(printed(&format!("await import('{module}')")).await.contains("could not load"));
    }
    printed("globalThis.kept = 1").await;
    assert_eq!(printed("return typeof kept").await, "undefined");
}

#[tokio::test]
async fn no_limit_can_be_caught() {
    let compute = Duration::from_millis(100);
    for code in [
        "for (;;) try { for (;;); } catch {}",
        "for (;;) await null",
        "const f = async () => { await null; for (;;); }; for (;;) await f().catch(() => {})",
        "const f = () => { Promise.resolve().then(f, f).catch(f) }; f()",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
        "for (;;) try { 'ab'.repeat(2e6) } catch {}",
    ] {
        let outcome = run_within(Limits { compute, ..LIMITS }, code).await.1;
        assert_eq!(outcome, Err(ScriptError::Compute(compute)), "{code}");
    }
    for (code, expected) in [
        ("const a = []; for (;;) try { a.push({a}) } catch {}", ScriptError::Memory(16 << 20)),
        ("let a; for (;;) a = {a}", ScriptError::Memory(16 << 20)),
        ("try { new ArrayBuffer(1e9) } catch {} return 1", ScriptError::Memory(16 << 20)),
        ("for (;;) console.log('')", ScriptError::Output(1000)),
        ("return 'é'.repeat(501)", ScriptError::Output(1000)),
        ("for (;;) try { await tools.a() } catch {}", ScriptError::Calls(10)),
    ] {
        let (output, outcome) = run_within(LIMITS, code).await;
        assert_eq!(outcome, Err(expected), "{code}");
        assert!(output.len() <= 1001);
    }
}

#[test]
fn a_signature_has_the_schemas_types() {
    let node = json!({"properties": {"next": {"$ref": "#/$defs/Node"}}});
    let input = json!({
        "type": "object", "required": ["id"], "$defs": {"Node": node},
        "properties": {
            "id": {"type": "integer", "description": "Which */ one", "minimum": 1},
            "list": {"$ref": "#/$defs/Node"},
            "x-tags": {"type": "array", "items": {"anyOf": [{"enum": ["a", 1]}, {"type": "null"}]}},
        },
    });
    assert_eq!(
        signature("get-it", "Gets it.", &input, &json!({"type": ["string", "null"]})),
        "/** Gets it. */\ntools[\"get-it\"](input: { /** Which * / one @minimum 1 */ id: number; \
         list?: { next?: unknown /** Node */ }; \"x-tags\"?: (\"a\" | 1 | null)[] }): \
         Promise<string | null>"
    );
}
