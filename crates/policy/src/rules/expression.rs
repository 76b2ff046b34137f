//! A CEL expression, checked when it is read, with a note of what it reads.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::common::types::{CelBool, CelString};
use cel::common::value::CowVal;
use cel::{Context, Env, ExecutionError, FunctionContext, Value, extensions};
use regex::{Regex, RegexBuilder};

use super::read::{PATTERN_BYTES, pattern_fault};
use super::shortcut::Shortcut;
use super::{Facts, Level, Variable};

const MAX_SOURCE: usize = 4096;
/// Parsing and evaluation recurse, with large frames.
const MAX_DEPTH: usize = 32;
/// Without optimisation, the parser needs more for `MAX_DEPTH` than a thread has by default.
const PARSER_STACK: usize = 32 << 20;

/// The functions. They are constants, which take a while to set up.
static FUNCTIONS: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        env.add_extension(extension).expect("the crate's own extensions do not clash");
    }
    Arc::new(env)
});

/// What is wrong, and the mend.
type Fault = (String, String);

/// The use that an expression makes of one variable.
pub(super) struct Read {
    pub variable: Variable,
    name: &'static str,
    /// The fields that it names.
    pub fields: Vec<String>,
    /// Whether it may look at other fields too.
    pub is_whole: bool,
}

pub(super) struct Expression {
    tree: IdedExpr,
    reads: Vec<Read>,
    nested: Vec<String>,
    patterns: Arc<HashMap<String, Regex>>,
    root: Context<'static, 'static>,
}

impl Expression {
    pub fn compile(source: &str) -> Result<Self, Fault> {
        if source.len() > MAX_SOURCE {
            return Err((
                format!("it is longer than {MAX_SOURCE} bytes"),
                "make several rules of it".into(),
            ));
        }
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK);
            let parsing = parser.spawn_scoped(scope, || Self::parse(source));
            let parsing = parsing
                .map_err(|error| (format!("it cannot be compiled: {error}"), "try again".into()))?;
            parsing.join().unwrap_or_else(|_| {
                Err(("it is not CEL".into(), "check its quotes and brackets".into()))
            })
        })
    }

    fn parse(source: &str) -> Result<Self, Fault> {
        let parsed = FUNCTIONS.parser().max_recursion_depth(MAX_DEPTH as u16).parse(source);
        let tree = parsed.map_err(|errors| {
            let first =
                errors.errors.first().map(|it| format!(" at column {}: {}", it.pos.1, it.msg));
            let mend = "CEL looks like `has(args.path) && args.path.startsWith(\"/tmp/\")`";
            (format!("it is not CEL{}", first.unwrap_or_default()), mend.into())
        })?;
        let mut survey = Survey::default();
        survey.visit(&tree, 0)?;
        let Survey { reads, nested, patterns, .. } = survey;
        let patterns = Arc::new(patterns);
        Ok(Self { tree, reads, nested, root: root_context(patterns.clone()), patterns })
    }

    /// One bit for each variable that it reads.
    pub fn variables(&self) -> u16 {
        self.reads.iter().fold(0, |bits, read| bits | read.variable.bit())
    }

    pub fn evaluate(&self, facts: &Facts, level: Level) -> Result<Value, String> {
        let run = || {
            let root: &Context = &self.root;
            let mut scope = root.new_inner_scope();
            for read in &self.reads {
                scope.add_variable_as_val(read.name, facts.value(read, &self.nested, level)?);
            }
            scope.resolve(&self.tree).map_err(describe)
        };
        catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|_| Err("the CEL library failed".to_owned()))
    }

    pub fn by_shortcut(&self, facts: &Facts) -> Option<bool> {
        let read = self.reads.iter().find(|it| it.variable == Variable::Args && !it.is_whole)?;
        Shortcut::over(facts.arguments?, &read.fields, &self.patterns)?.flag(&self.tree)
    }

    pub fn holds(&self, facts: &Facts, level: Level) -> Result<bool, String> {
        if let Some(holds) = self.by_shortcut(facts) {
            return Ok(holds);
        }
        match self.evaluate(facts, level)? {
            Value::Bool(holds) => Ok(holds),
            _ => Err("its condition is neither true nor false".to_owned()),
        }
    }
}

/// Most of the library's messages quote values, which may be secrets or withheld results.
fn describe(error: ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => {
            format!("there is no key {:?}", &key[..key.floor_char_boundary(64)])
        }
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

type Function = Box<
    dyn for<'c, 'v> Fn(&mut FunctionContext<'c, 'v>) -> Result<CowVal<'c, 'v>, ExecutionError>
        + Send
        + Sync,
>;

/// The library's own `matches` would compile its pattern for every call.
fn root_context(patterns: Arc<HashMap<String, Regex>>) -> Context<'static, 'static> {
    let mut root = Context::with_env(FUNCTIONS.clone());
    if patterns.is_empty() {
        return root;
    }
    let matches: Function = Box::new(move |call| {
        let mut texts = call
            .this
            .iter()
            .chain(&call.args)
            .map(|it| it.downcast_ref::<CelString>().map(CelString::inner));
        match (texts.next().flatten(), texts.next().flatten().and_then(|it| patterns.get(it))) {
            (Some(text), Some(pattern)) => Ok(CowVal::owned(CelBool::from(pattern.is_match(text)))),
            _ => Err(ExecutionError::function_error("matches", "it needs a string")),
        }
    });
    // If another crate has turned on the library's own, that one serves.
    let _ = root.add_function("matches", matches);
    root
}

#[derive(Default)]
struct Survey {
    reads: Vec<Read>,
    nested: Vec<String>,
    patterns: HashMap<String, Regex>,
    /// The variables of the loops that enclose the place being visited.
    locals: Vec<String>,
}

impl Survey {
    fn visit(&mut self, node: &IdedExpr, depth: usize) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return Err((
                format!("it is nested more than {MAX_DEPTH} deep"),
                "make several rules of it".into(),
            ));
        }
        let depth = depth + 1;
        match &node.expr {
            Expr::Literal(_) | Expr::Unspecified => Ok(()),
            Expr::Ident(name) => self.name(name, None),
            Expr::Select(select) => self.field(&select.operand, &select.field, depth),
            Expr::Call(call) => self.call(call, depth),
            Expr::List(list) => list.elements.iter().try_for_each(|it| self.visit(it, depth)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.visit(&entry.key, depth).and(self.visit(&entry.value, depth))
                }
                EntryExpr::StructField(field) => self.visit(&field.value, depth),
            }),
            Expr::Struct(_) => {
                Err(("there are no message types".into(), "write a map, as in {\"key\": 1}".into()))
            }
            Expr::Comprehension(it) => {
                self.visit(&it.iter_range, depth)?;
                self.visit(&it.accu_init, depth)?;
                let outer = self.locals.len();
                self.locals
                    .extend([&it.iter_var, &it.accu_var].into_iter().chain(&it.iter_var2).cloned());
                [&it.loop_cond, &it.loop_step, &it.result]
                    .into_iter()
                    .try_for_each(|it| self.visit(it, depth))?;
                self.locals.truncate(outer);
                Ok(())
            }
        }
    }

    fn call(&mut self, call: &CallExpr, depth: usize) -> Result<(), Fault> {
        match (call.func_name.as_str(), &call.args[..]) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [operand, key])
                if let Some(key) = literal(key) =>
            {
                return self.field(operand, key, depth);
            }
            (operators::IN, [key, operand]) if let Some(key) = literal(key) => {
                let is_labels = matches!(&operand.expr, Expr::Ident(name) if name == "labels");
                return if is_labels {
                    self.visit(operand, depth)
                } else {
                    self.field(operand, key, depth)
                };
            }
            ("matches", [.., pattern]) => self.pattern(pattern)?,
            (name, _) if name.starts_with(char::is_alphabetic) && !exists(call) => {
                return Err((
                    format!("there is no function `{name}`"),
                    "docs/reference/policy.md lists the functions".into(),
                ));
            }
            _ => {}
        }
        let target = call.target.as_deref().filter(|target| !is_namespace(target));
        target.into_iter().chain(&call.args).try_for_each(|it| self.visit(it, depth))
    }

    fn pattern(&mut self, pattern: &IdedExpr) -> Result<(), Fault> {
        let mend =
            || "write a regular expression without look-around, as in r\"^\\d+$\"".to_owned();
        let pattern = literal(pattern)
            .ok_or_else(|| ("the pattern of `matches` must be written out".to_owned(), mend()))?;
        let compiled = RegexBuilder::new(pattern).size_limit(PATTERN_BYTES).build();
        self.patterns
            .insert(pattern.to_owned(), compiled.map_err(|error| (pattern_fault(&error), mend()))?);
        Ok(())
    }

    fn field(&mut self, operand: &IdedExpr, field: &str, depth: usize) -> Result<(), Fault> {
        match &operand.expr {
            Expr::Ident(name) if !self.locals.contains(name) => self.name(name, Some(field)),
            _ => {
                self.nested.push(field.to_owned());
                self.visit(operand, depth)
            }
        }
    }

    fn name(&mut self, name: &str, field: Option<&str>) -> Result<(), Fault> {
        const TYPES: &[&str] = &[
            "bool",
            "bytes",
            "double",
            "int",
            "list",
            "map",
            "null_type",
            "string",
            "type",
            "uint",
        ];
        if self.locals.iter().any(|local| local == name) || TYPES.contains(&name) {
            return Ok(());
        }
        let Some((name, variable)) = Variable::NAMED.into_iter().find(|(known, _)| *known == name)
        else {
            let names = Variable::NAMED.map(|(name, _)| name).join(", ");
            return Err((
                format!("there is no variable `{name}`"),
                format!("the variables are {names}"),
            ));
        };
        if let (Some(field), Some(known)) = (field, variable.fields())
            && !known.contains(&field)
        {
            let mend = if known.is_empty() {
                "it has no fields".to_owned()
            } else {
                format!("its fields are {}", known.join(", "))
            };
            return Err((format!("`{name}` has no field `{field}`"), mend));
        }
        let at =
            self.reads.iter().position(|read| read.variable == variable).unwrap_or_else(|| {
                self.reads.push(Read { variable, name, fields: Vec::new(), is_whole: false });
                self.reads.len() - 1
            });
        self.reads[at].is_whole |= field.is_none();
        self.reads[at].fields.extend(field.map(str::to_owned));
        Ok(())
    }
}

fn literal(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn is_namespace(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if ["math", "strings", "lists", "optional"].contains(&name.as_str()))
}

/// The library has no list of its functions, so the call is tried on nulls.
fn exists(call: &CallExpr) -> bool {
    let null = || IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Null) };
    let probe = CallExpr {
        func_name: call.func_name.clone(),
        target: call
            .target
            .as_ref()
            .map(|it| if is_namespace(it) { it.clone() } else { Box::new(null()) }),
        args: call.args.iter().map(|_| null()).collect(),
    };
    let outcome =
        Context::with_env(FUNCTIONS.clone()).resolve(&IdedExpr { id: 0, expr: Expr::Call(probe) });
    !matches!(outcome, Err(ExecutionError::UndeclaredReference(_)))
}
