//! The functions that an expression can call.

use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, CelString};
use cel::common::value::CowVal;
use cel::{Context, Env, ExecutionError, FunctionContext, extensions};
use regex::{Regex, RegexBuilder};

/// The most memory for one compiled regular expression.
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// CEL's standard functions and extensions. They never change, and take a while to set up.
pub(super) static FUNCTIONS: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        env.add_extension(extension).expect("the crate's own extensions do not clash");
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
pub(super) fn root_context(patterns: Vec<Regex>) -> Context<'static, 'static> {
    let mut root = Context::with_env(FUNCTIONS.clone());
    if patterns.is_empty() {
        return root;
    }
    let matches: Function = Box::new(move |call| {
        let operands = call.this.iter().chain(&call.args);
        let mut texts = operands.map(|it| it.downcast_ref::<CelString>().map(CelString::inner));
        let compiled = |source: &str| patterns.iter().find(|pattern| pattern.as_str() == source);
        match (texts.next().flatten(), texts.next().flatten().and_then(compiled)) {
            (Some(text), Some(pattern)) => Ok(match pattern.is_match(text) {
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

/// Compiles a regular expression, or says in one line what is wrong with it.
pub(crate) fn compile_pattern(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build().map_err(|error| {
        // The lines before the last quote the pattern.
        let text = error.to_string();
        text.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
    })
}
