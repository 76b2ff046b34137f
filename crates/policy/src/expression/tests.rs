use mcpool::internal::intercept::CallerContext;

use super::*;
use crate::input::{RuleInput, Subject, SubjectKind};
use crate::rule_state::RuleState;

fn with_input<T>(arguments: &str, test: impl FnOnce(RuleInput) -> T) -> T {
    let subject = Subject::new(SubjectKind::Tool, "s", true, "t", None);
    let context = CallerContext::default();
    let arguments = Some(arguments.as_bytes());
    test(RuleInput { arguments, ..RuleInput::new(&subject, "a", &context) })
}

fn evaluate_alone(expression: &Expression, arguments: &str) -> Result<bool, String> {
    with_input(arguments, |input| expression.is_true(&mut Bindings::new(&input), Level::Gateway))
}

#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    "has(args.x)", "args.x", "!args.x", "args.x == 1", "args.x != 'ab'", "args.x == args.y",
    "args.x < 1", "args.x <= 1", "size(args.x) > 1", "args.x.size() >= 2", "args.y == true",
    "args.x.contains('b')", "args.x.startsWith('a')", "args.x.endsWith(args.y)",
    "args.x.matches('^a')", "has(args.X)", "principal.user == ''", "'x' in args", "args['x'] == 1",
    "args.?x.orValue(true)", "args[?'x'].hasValue()", "has(args.x.a)", "has(args.x.A)",
];

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "true", "false", "null", "0", "-0", "1", "1.0", "1e0", "18446744073709551615", "\"1\"",
    "\"ab\"", r#""\u0061""#, "\"é\"", "[1,2]", r#"{"a":1}"#, r#"{"a":1,"A":2}"#, "1,\"x\":2",
    "1,\"X\":2",
];

fn sample_arguments() -> Vec<String> {
    let with_y = |x| ["true", "1", "\"b\""].map(|y| format!(r#"{{"x":{x},"y":{y}}}"#));
    VALUES.iter().flat_map(with_y).chain(["{}", r#"{"X":1}"#].map(str::to_owned)).collect()
}

fn sample_conditions() -> impl Iterator<Item = String> {
    CONDITIONS.iter().flat_map(|it| {
        [
            it.to_string(),
            format!("{it} && args.y"),
            format!("has(args.y) && {it}"),
            format!("{it} || args.x"),
        ]
    })
}

#[test]
fn common_conditions_have_the_values_that_cel_defines() {
    for (source, x, expected) in [
        ("has(args.x)", "null", Some(true)),
        ("has(args.y)", "1", Some(false)),
        ("!args.x", "false", Some(true)),
        ("!args.x", "0", None),
        ("args.x == 1", "1.0", Some(true)),
        ("args.x == 1", "\"1\"", Some(false)),
        ("args.x < 1", "-0", Some(true)),
        ("args.x <= 1", "18446744073709551615", Some(false)),
        ("size(args.x) > 1", "\"é\"", Some(false)),
        ("args.x.size() >= 2", "[1,2]", Some(true)),
        ("args.x.contains('b')", "\"ab\"", Some(true)),
        ("args.x.startsWith('a')", r#""\u0061""#, Some(true)),
        ("args.x.matches('^b') || args.x.matches('^a')", "\"ab\"", Some(true)),
        ("args.y == true", "1", None),
        ("args.y || args.x", "true", Some(true)),
        ("true || args.x", "1,\"x\":2", None),
        ("has(args.x)", "1,\"X\":2", None),
        ("[{'x': 2}].exists(args, args.x == 2) && args.x == 1", "1", Some(true)),
    ] {
        let expression = Expression::compile(source).unwrap();
        let outcome = evaluate_alone(&expression, &format!(r#"{{"x":{x}}}"#));
        assert_eq!(outcome.ok(), expected, "{source} where x is {x}");
    }
}

#[test]
fn selected_fields_behave_as_they_do_in_the_whole_map() {
    let mut compared = 0;
    for source in sample_conditions() {
        let by_field = Expression::compile(&source).unwrap();
        let mut whole = Expression::compile(&source).unwrap();
        whole.uses.iter_mut().for_each(|it| it.usage.is_whole = true);
        for arguments in sample_arguments() {
            let expected = evaluate_alone(&whole, &arguments);
            // Reading the whole also checks the keys of fields that the condition does not name.
            if expected.as_ref().is_err_and(|error| error.starts_with("the key")) {
                continue;
            }
            assert_eq!(evaluate_alone(&by_field, &arguments), expected, "{source} on {arguments}");
            compared += 1;
        }
    }
    assert!(compared > 3000, "{compared}");
}

#[test]
fn a_condition_is_not_affected_by_those_evaluated_before_it() {
    let compile = |source: String| (Expression::compile(&source).unwrap(), source);
    let conditions: Vec<_> = sample_conditions().map(compile).collect();
    for arguments in sample_arguments() {
        with_input(&arguments, |input| {
            let mut bindings = Bindings::new(&input);
            for (expression, source) in &conditions {
                assert_eq!(
                    expression.is_true(&mut bindings, Level::Gateway),
                    evaluate_alone(expression, &arguments),
                    "{source} on {arguments}"
                );
            }
        });
    }
}

#[test]
fn a_higher_level_never_sees_the_labels_converted_for_a_lower_level() {
    let mut state = RuleState::default();
    state.update(Level::Session, &["trusted".to_owned()], &[], &[]);
    let expression = Expression::compile("'trusted' in labels").unwrap();
    with_input("{}", |input| {
        let input = RuleInput { state: Some(&state), ..input };
        let mut bindings = Bindings::new(&input);
        assert_eq!(expression.is_true(&mut bindings, Level::Session), Ok(true));
        assert_eq!(expression.is_true(&mut bindings, Level::Gateway), Ok(false));
    });
}

#[test]
fn rewriting_keeps_the_value_of_an_expression() {
    let arguments = r#"{"s":"a,B","c":",","n":2,"l":[3,1,3],"o":{"k":[{"v":1}]}}"#;
    for source in [
        "args.s.split(args.c, args.n)",
        "args.s.replace(args.c, args.s.replace(args.c, args.c + args.c), args.n)",
        "args.s.split(',').join(args.c).lowerAscii().indexOf('b', args.n)",
        "'%s: %d'.format([strings.quote(args.s), args.n + args.n + 1])",
        "lists.range(args.n) + args.l.distinct().sort()",
        "args.l.sortBy(it, -it).map(it, it > 1, [it, it + args.n]).flatten()",
        "[args.l.exists_one(it, it == 1), args.l.all(it, it > 0), args.l.exists(it, it > 5)]",
        "args.l.filter(it, it != args.n + 1)",
        "math.greatest(args.l) + math.least(args.n, 7) + math.abs(-args.n)",
        "[args.?o.k[0].v.value(), args.?o.?x.?y.orValue(5), args.l[?7].orValue(6)]",
        "[?args.?none, ?args.?n, args.?s.optMap(it, it + it).value(), optional.of(1).value()]",
        "{args.s: has(args.o.k), 'b': has(args.o.x), ?'c': args.?none, 'd': has(args.?o.k)}",
        "{'a': {'b': args.n}}.a.b",
        "string(args.n) + args.s.substring(1, args.n) + string(bytes(args.c))",
    ] {
        let rewritten = Expression::compile(source).unwrap();
        let tree = FUNCTIONS.parser().parse(source).unwrap();
        let plain = Expression { tree, ..Expression::compile(source).unwrap() };
        let [found, expected] = [rewritten, plain].map(|expression| {
            with_input(arguments, |input| {
                expression.evaluate(&mut Bindings::new(&input), Level::Gateway)
            })
        });
        assert!(expected.is_ok(), "{source}: {expected:?}");
        assert_eq!(found, expected, "{source}");
    }
}

#[test]
fn only_a_map_or_null_can_lack_a_key() {
    for source in [
        "args.?o.?force.orValue(false)",
        "args.?o.force.orValue(false)",
        "args.o[?'force'].orValue(false)",
        "args.?o['force'].orValue(false)",
        "has(args.?o.force)",
        "[args.o].exists(it, it.?force.orValue(false))",
    ] {
        let expression = Expression::compile(source).unwrap();
        let on = |o: &str| evaluate_alone(&expression, &format!(r#"{{"o":{o}}}"#)).ok();
        assert_eq!([r#"{"force":true}"#, "{}", "null"].map(on), [true, false, false].map(Some));
        assert_eq!([r#""{\"force\":true}""#, "[]", "1", "true"].map(on), [None; 4], "{source}");
    }
}

#[test]
fn an_expression_fails_before_it_builds_more_than_its_budget() {
    let arguments = serde_json::json!({"s": "/".repeat(2 << 20), "l": vec!["a"; 100]}).to_string();
    for source in [
        "args.s.split('/').exists(it, it == '..') || true",
        "args.s.replace('/', args.s) == ''",
        "args.l.join(args.s) == ''",
        "size(args.l.map(it, args.s)) == 0",
        "size(args.l.map(it, {it: args.s})) == 0",
        "[args.s + args.s].all(a, [a + a + a].all(b, [b + b + b].all(c, c + c + c == '')))",
    ] {
        let expression = Expression::compile(source).unwrap();
        let outcome = budget::in_full(|| evaluate_alone(&expression, &arguments));
        assert!(outcome.is_err_and(|error| error.contains("128 MiB")), "{source}");
    }
}

#[test]
fn loops_on_a_small_input_stop_when_their_time_is_up() {
    let arguments = serde_json::json!({"l": vec![1; 300]}).to_string();
    for source in [
        "args.l.all(a, args.l.all(b, args.l.all(c, args.l.all(d, a == d))))",
        "args.l.exists_one(a, args.l.exists_one(b, args.l.exists_one(c, args.l.exists_one(d, true))))",
    ] {
        let expression = Expression::compile(source).unwrap();
        let limits = &budget::Limits::SHORT;
        let (outcome, exceeded) =
            budget::within(limits, || evaluate_alone(&expression, &arguments));
        assert_eq!((outcome.ok(), exceeded), (None, Some(budget::Exceeded::Time)));
    }
}

#[test]
fn the_deepest_expression_fits_a_threads_stack_once_rewritten() {
    for link in [".trim()", ".replace(args.c, args.c)"] {
        let expression = Expression::compile(&format!("args.c{} == 'c'", link.repeat(29))).unwrap();
        assert_eq!(evaluate_alone(&expression, r#"{"c":"c"}"#), Ok(true));
    }
}
