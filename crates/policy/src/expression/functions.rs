//! The functions that an expression can call.

use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, CelString, DYN_TYPE};
use cel::common::value::CowVal;
use cel::{Context, Env, ExecutionError, FunctionContext, extensions};

use super::{metering, operators};
use crate::pattern::Pattern;

/// The functions that a [rewritten](super::rewrite) expression calls, each with its number of
/// operands. No source can spell their names.
const INTERNAL: &[(&str, usize, cel::common::functions::Function)] = &[
    (metering::ADD, 2, metering::add),
    (metering::CHARGE, 2, metering::charge),
    (metering::CHARGE, 3, metering::charge),
    (metering::CHARGE, 4, metering::charge),
    (metering::CHARGE, 5, metering::charge),
    (metering::COPY, 1, metering::copy),
    (metering::READ, 1, metering::read),
    (metering::TICK, 1, metering::tick),
    (operators::HAS, 2, operators::has),
    (operators::INDEX, 2, operators::index),
    (operators::OPTIONAL_INDEX, 2, operators::optional_index),
];

/// CEL's standard functions and extensions. They never change, and take a while to set up.
pub(super) static FUNCTIONS: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        env.add_extension(extension).expect("the crate's own extensions do not clash");
    }
    for &(name, count, function) in INTERNAL {
        let types = (0..count).map(|_| DYN_TYPE).collect();
        let added = env.add_overload(name, &format!("{name}{count}"), types, function);
        added.expect("each name and number of operands is listed once");
    }
    Arc::new(env)
});

type Function = Box<
    dyn for<'c, 'v> Fn(&mut FunctionContext<'c, 'v>) -> Result<CowVal<'c, 'v>, ExecutionError>
        + Send
        + Sync,
>;

/// The root context of one expression: the functions, and a `matches` that uses the expression's
/// compiled `patterns`. The library's own `matches` would compile its pattern for every call.
pub(super) fn root_context(patterns: Vec<(String, Pattern)>) -> Context<'static, 'static> {
    let mut root = Context::with_env(FUNCTIONS.clone());
    if patterns.is_empty() {
        return root;
    }
    let matches: Function = Box::new(move |call| {
        let operands = call.this.iter().chain(&call.args);
        let mut texts = operands.map(|it| it.downcast_ref::<CelString>().map(CelString::inner));
        let compiled = |source: &str| patterns.iter().find(|(known, _)| known == source);
        match (texts.next().flatten(), texts.next().flatten().and_then(compiled)) {
            (Some(text), Some((_, pattern))) => Ok(match pattern.is_match(text)? {
                true => CowVal::Borrowed(&CelBool::TRUE),
                false => CowVal::Borrowed(&CelBool::FALSE),
            }),
            _ => Err(ExecutionError::function_error("matches", "it needs a string")),
        }
    });
    // This fails if another crate has turned on the library's own `matches`, which is then used.
    let _ = root.add_function("matches", matches);
    root
}
