//! The CEL expressions in rules, which the `cel` crate evaluates.
//!
//! [`variables`] defines what an expression can read, and [`functions`] what it can call. All that
//! does not depend on a call is done once, when the expression is compiled. For a call, only the
//! variables and the fields that an expression names are converted to CEL values.
//! [`rewrite`] makes an expression charge its work to the [budget], and fail closed.

mod analysis;
mod bindings;
mod field_map;
mod functions;
mod metering;
mod operators;
mod rewrite;
#[cfg(test)]
mod tests;
mod values;
mod variables;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cel::common::ast::IdedExpr;
use cel::{Context, ExecutionError, Value};

use self::analysis::{CompileError, MAX_DEPTH, VariableUse, analyze};
pub(crate) use self::bindings::Bindings;
use self::functions::{FUNCTIONS, root_context};
pub(crate) use self::values::to_json;
pub(crate) use self::variables::{Variable, VariableSet};
use crate::budget;
use crate::input::arguments::quote_key;
use crate::level::Level;

const LIBRARY_FAILED: &str = "the CEL library failed";
const MAX_SOURCE_BYTES: usize = 4096;
/// The stack of the thread that parses. Without optimisation, the parser needs more for
/// `MAX_DEPTH` than a thread has by default.
const PARSER_STACK_BYTES: usize = 32 << 20;
/// The deepest expression that is evaluated on the caller's stack in a debug build, where the `cel`
/// crate takes some 75 KiB for each node. A deeper one gets a stack like the parser's.
const DEBUG_MAX_DEPTH: usize = 6;

/// A compiled expression.
pub(crate) struct Expression {
    tree: IdedExpr,
    depth: usize,
    uses: Vec<VariableUse>,
    root: Context<'static, 'static>,
}

impl Expression {
    /// Parses an expression, and checks that its variables, fields and functions exist.
    pub fn compile(source: &str) -> Result<Self, CompileError> {
        if source.len() > MAX_SOURCE_BYTES {
            let message = format!("it is longer than {MAX_SOURCE_BYTES} bytes");
            return Err(CompileError::new(message, "make several rules of it"));
        }
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parsing = parser.spawn_scoped(scope, || Self::parse(source)).map_err(|error| {
                CompileError::new(format!("it cannot be compiled: {error}"), "try again")
            })?;
            parsing.join().unwrap_or_else(|_| {
                Err(CompileError::new("it is not CEL", "check its quotes and brackets"))
            })
        })
    }

    fn parse(source: &str) -> Result<Self, CompileError> {
        let parsed = FUNCTIONS.parser().max_recursion_depth(MAX_DEPTH as u16).parse(source);
        let mut tree = parsed.map_err(|errors| {
            let first =
                errors.errors.first().map(|it| format!(" at column {}: {}", it.pos.1, it.msg));
            let help = "CEL looks like `has(args.path) && args.path.startsWith(\"/tmp/\")`";
            CompileError::new(format!("it is not CEL{}", first.unwrap_or_default()), help)
        })?;
        let (uses, patterns) = analyze(&tree)?;
        let depth = rewrite::rewrite(&mut tree);
        Ok(Self { tree, depth, uses, root: root_context(patterns) })
    }

    /// The variables that the expression reads.
    pub fn variables(&self) -> VariableSet {
        let each = self.uses.iter().map(|it| VariableSet::of(&[it.variable]));
        each.fold(VariableSet::default(), VariableSet::union)
    }

    /// Evaluates the expression for a rule of this level. An error is safe to show to the caller.
    pub fn evaluate<'a>(
        &'a self,
        bindings: &mut Bindings<'a>,
        level: Level,
    ) -> Result<Value, String> {
        let run = || {
            bindings.bind(&self.uses, level)?;
            let root: &Context = &self.root;
            let mut scope = root.new_inner_scope();
            scope.set_variable_resolver(&*bindings);
            let resolve = || budget::temporarily(|| scope.resolve(&self.tree));
            let value = match cfg!(debug_assertions) && self.depth > DEBUG_MAX_DEPTH {
                true => budget::with_stack(PARSER_STACK_BYTES, resolve).ok_or(LIBRARY_FAILED)?,
                false => resolve(),
            };
            // An operator may have absorbed the error of an exceeded budget.
            budget::check()?;
            value.map_err(describe_error)
        };
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(LIBRARY_FAILED.to_owned()))
    }

    /// Evaluates a condition or an amount, unless a worker has done so on the same rule state.
    pub fn evaluate_scalar<'a>(
        &'a self,
        bindings: &mut Bindings<'a>,
        level: Level,
    ) -> Result<Value, String> {
        let input = bindings.input();
        let Some(known) = input.known else { return self.evaluate(bindings, level) };
        let reads = self.variables();
        let labels = reads.contains(Variable::Labels).then(|| input.labels(level));
        let state = input.state.filter(|_| reads.contains(Variable::Counters));
        let counters = state.map(|state| state.counters(level));
        let key = (std::ptr::from_ref(self).addr(), format!("{labels:?}{counters:?}"));
        known.get_or_evaluate(key, || self.evaluate(bindings, level))
    }

    /// Evaluates the expression as a condition.
    pub fn is_true<'a>(
        &'a self,
        bindings: &mut Bindings<'a>,
        level: Level,
    ) -> Result<bool, String> {
        match self.evaluate_scalar(bindings, level)? {
            Value::Bool(is_true) => Ok(is_true),
            _ => Err("its condition is neither true nor false".to_owned()),
        }
    }
}

/// Describes an error without the values that most of the library's messages quote, which may be
/// secrets or withheld results.
fn describe_error(error: ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("there is no key {}", quote_key(&key)),
        ExecutionError::NoSuchOverload(types) => types.to_string(),
        ExecutionError::FunctionError { function, .. } => format!("{function}() failed"),
        ExecutionError::IndexOutOfBounds(_) => "an index is out of bounds".to_owned(),
        ExecutionError::Overflow(..)
        | ExecutionError::DivisionByZero(_)
        | ExecutionError::RemainderByZero(_) => {
            "its arithmetic overflowed or divided by zero".to_owned()
        }
        _ => "a value is not of the type that it needs".to_owned(),
    }
}
