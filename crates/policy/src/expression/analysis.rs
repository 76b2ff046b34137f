//! Checks a parsed expression, and finds the variables, fields and patterns that it uses.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::{Context, ExecutionError};

use super::functions::FUNCTIONS;
use super::variables::{FieldUsage, Variable};
use crate::pattern::Pattern;

/// The deepest nesting of an expression. Parsing and evaluation recurse, with large frames.
pub(super) const MAX_DEPTH: usize = 32;
/// CEL's names for types, which an expression may use like variables.
const TYPE_NAMES: &[&str] =
    &["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

/// Why an expression does not compile.
#[derive(Debug)]
pub(crate) struct CompileError {
    pub message: String,
    /// How to fix it.
    pub help: String,
}

impl CompileError {
    pub(super) fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into() }
    }
}

/// The use that an expression makes of one variable.
pub(super) struct VariableUse {
    pub variable: Variable,
    pub name: &'static str,
    pub usage: FieldUsage,
}

/// Compiled patterns, each with its source.
type Patterns = Vec<(String, Pattern)>;

/// The variables that an expression reads, and the compiled patterns of its calls to `matches`.
pub(super) fn analyze(tree: &IdedExpr) -> Result<(Vec<VariableUse>, Patterns), CompileError> {
    let mut analyzer = Analyzer::default();
    analyzer.visit(tree, 0)?;
    let Analyzer { mut uses, nested_keys, patterns, .. } = analyzer;
    for VariableUse { usage, .. } in &mut uses {
        // In one form, so that rules which read the same fields share one converted value.
        usage.fields.sort_unstable();
        usage.fields.dedup();
        usage.nested_keys.clone_from(&nested_keys);
    }
    Ok((uses, patterns))
}

/// A walk over an expression's tree.
#[derive(Default)]
struct Analyzer {
    uses: Vec<VariableUse>,
    nested_keys: Vec<String>,
    patterns: Patterns,
    /// The variables of the loops that enclose the node being visited.
    locals: Vec<String>,
}

impl Analyzer {
    fn visit(&mut self, node: &IdedExpr, depth: usize) -> Result<(), CompileError> {
        if depth > MAX_DEPTH {
            let message = format!("it is nested more than {MAX_DEPTH} deep");
            return Err(CompileError::new(message, "make several rules of it"));
        }
        let depth = depth + 1;
        match &node.expr {
            Expr::Literal(_) | Expr::Unspecified => Ok(()),
            Expr::Ident(name) => self.visit_name(name, None),
            Expr::Select(select) => self.visit_field(&select.operand, &select.field, depth),
            Expr::Call(call) => self.visit_call(call, depth),
            Expr::List(list) => list.elements.iter().try_for_each(|it| self.visit(it, depth)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.visit(&entry.key, depth).and(self.visit(&entry.value, depth))
                }
                EntryExpr::StructField(field) => self.visit(&field.value, depth),
            }),
            Expr::Struct(_) => Err(CompileError::new(
                "there are no message types",
                "write a map, as in {\"key\": 1}",
            )),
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

    fn visit_call(&mut self, call: &CallExpr, depth: usize) -> Result<(), CompileError> {
        match (call.func_name.as_str(), &call.args[..]) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [operand, key])
                if let Some(key) = string_literal(key) =>
            {
                return self.visit_field(operand, key, depth);
            }
            (operators::IN, [key, operand]) if let Some(key) = string_literal(key) => {
                let is_labels = matches!(&operand.expr, Expr::Ident(name) if name == "labels");
                return if is_labels {
                    self.visit(operand, depth)
                } else {
                    self.visit_field(operand, key, depth)
                };
            }
            ("matches", [.., pattern]) => self.add_pattern(pattern)?,
            (name, _) if name.starts_with(char::is_alphabetic) && !function_exists(call) => {
                return Err(CompileError::new(
                    format!("there is no function `{name}`"),
                    "docs/reference/policy.md lists the functions",
                ));
            }
            _ => {}
        }
        let target = call.target.as_deref().filter(|target| !is_namespace(target));
        target.into_iter().chain(&call.args).try_for_each(|it| self.visit(it, depth))
    }

    fn add_pattern(&mut self, pattern: &IdedExpr) -> Result<(), CompileError> {
        let help = "write a regular expression without look-around, as in r\"^\\d+$\"";
        let pattern = string_literal(pattern).ok_or_else(|| {
            CompileError::new("the pattern of `matches` must be written out", help)
        })?;
        let compiled = Pattern::re2(pattern).map_err(|it| CompileError::new(it, help))?;
        self.patterns.push((pattern.to_owned(), compiled));
        Ok(())
    }

    /// Visits the selection of `field` from `operand`, in any of CEL's ways to write it.
    fn visit_field(
        &mut self,
        operand: &IdedExpr,
        field: &str,
        depth: usize,
    ) -> Result<(), CompileError> {
        match &operand.expr {
            Expr::Ident(name) if !self.locals.contains(name) => self.visit_name(name, Some(field)),
            _ => {
                self.nested_keys.push(field.to_owned());
                self.visit(operand, depth)
            }
        }
    }

    /// Records a read of one field of a variable, or with `None` of the whole variable.
    fn visit_name(&mut self, name: &str, field: Option<&str>) -> Result<(), CompileError> {
        if self.locals.iter().any(|local| local == name) || TYPE_NAMES.contains(&name) {
            return Ok(());
        }
        let Some(&(name, variable)) = Variable::BY_NAME.iter().find(|(known, _)| *known == name)
        else {
            let names: Vec<_> = Variable::BY_NAME.iter().map(|(name, _)| *name).collect();
            return Err(CompileError::new(
                format!("there is no variable `{name}`"),
                format!("the variables are {}", names.join(", ")),
            ));
        };
        if let (Some(field), Some(known)) = (field, variable.fields())
            && !known.contains(&field)
        {
            let help = if known.is_empty() {
                "it has no fields".to_owned()
            } else {
                format!("its fields are {}", known.join(", "))
            };
            return Err(CompileError::new(format!("`{name}` has no field `{field}`"), help));
        }
        let at = self.uses.iter().position(|it| it.variable == variable).unwrap_or_else(|| {
            self.uses.push(VariableUse { variable, name, usage: FieldUsage::default() });
            self.uses.len() - 1
        });
        let usage = &mut self.uses[at].usage;
        usage.is_whole |= field.is_none();
        usage.fields.extend(field.map(str::to_owned));
        Ok(())
    }
}

fn string_literal(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// Whether a call's target is the prefix of a function's name, as in `math.abs(x)`.
pub(super) fn is_namespace(node: &IdedExpr) -> bool {
    const NAMESPACES: &[&str] = &["math", "strings", "lists", "optional"];
    matches!(&node.expr, Expr::Ident(name) if NAMESPACES.contains(&name.as_str()))
}

/// Whether the called function exists. The library has no list of its functions, so the call is
/// tried on nulls.
fn function_exists(call: &CallExpr) -> bool {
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
