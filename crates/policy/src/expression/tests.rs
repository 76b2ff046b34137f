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
