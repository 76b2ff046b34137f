//! Rewrites a checked expression's tree, once, into the form that is evaluated.
//!
//! The value stays the same, except that selecting from what is no map fails, and that an
//! expression fails when its budget is exceeded. [`operators`](super::operators) and
//! [`metering`](super::metering) have the functions that the new tree calls.

use std::mem::take;

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, ListExpr, LiteralValue, operators,
};

use super::analysis::is_namespace;
use super::metering::{ADD, CHARGE, COPY, COSTLY, READ, TICK};
use super::operators::{HAS, INDEX, OPTIONAL_INDEX};
use super::variables::Variable;

/// The functions that read their operands at most once and build nothing large. Their cost is
/// charged with the expression's input, or with each turn of a loop. `matches` charges its own.
#[rustfmt::skip]
const UNMETERED: &[&str] = &[
    "bool", "contains", "double", "dyn", "endsWith", "hasValue", "int", "matches", "or", "orValue",
    "size", "startsWith", "type", "uint", "value",
];

/// Rewrites `tree`, and returns how deep it was before.
pub(super) fn rewrite(tree: &mut IdedExpr) -> usize {
    let mut rewriter = Rewriter::default();
    rewriter.visit(tree);
    rewriter.max_depth
}

#[derive(Default)]
struct Rewriter {
    /// The variables of the loops that enclose the node being visited.
    locals: Vec<String>,
    depth: usize,
    max_depth: usize,
}

impl Rewriter {
    fn visit(&mut self, node: &mut IdedExpr) {
        self.depth += 1;
        self.max_depth = self.max_depth.max(self.depth);
        match &mut node.expr {
            Expr::Select(select) => {
                self.visit(&mut select.operand);
                let (operand, key) = (take(&mut *select.operand), string(&select.field));
                // The library first tries `a.b` as one name, which costs more than an index.
                *node = match (select.test, self.is_input(&operand)) {
                    (true, true) if matches!(operand.expr, Expr::Ident(_)) => {
                        call(operators::IN, vec![key, operand])
                    }
                    (true, _) => call(HAS, vec![operand, key]),
                    (false, true) => call(operators::INDEX, vec![operand, key]),
                    (false, false) => call(INDEX, vec![operand, key]),
                };
            }
            Expr::Call(call) => {
                self.visit_call(call);
                if COSTLY.contains(&&*call.func_name) {
                    *node = charged(take(call));
                }
            }
            Expr::List(list) => list.elements.iter_mut().for_each(|it| self.visit_copied(it)),
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit_copied(&mut entry.key);
                        self.visit_copied(&mut entry.value);
                    }
                }
            }
            Expr::Comprehension(comprehension) => self.visit_loop(comprehension),
            Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
        self.depth -= 1;
    }

    /// Whether a rewritten node is a variable or a part of one, and so is no optional value.
    fn is_input(&self, node: &IdedExpr) -> bool {
        match &node.expr {
            Expr::Ident(name) => {
                !self.locals.contains(name) && Variable::BY_NAME.iter().any(|(it, _)| it == name)
            }
            Expr::Call(call) => call.func_name == operators::INDEX,
            _ => false,
        }
    }

    /// Visits a node whose value the library copies.
    fn visit_copied(&mut self, node: &mut IdedExpr) {
        self.visit(node);
        if !matches!(node.expr, Expr::Literal(_) | Expr::List(_) | Expr::Map(_)) {
            wrap(node, COPY);
        }
    }

    fn visit_call(&mut self, call: &mut CallExpr) {
        // `map` and `filter` append to `@result`, which the library does in place if the step keeps
        // this shape.
        if let (operators::ADD, [total, added]) = (&*call.func_name, &mut call.args[..])
            && matches!(&total.expr, Expr::Ident(name) if name.starts_with('@'))
        {
            if let Expr::List(list) = &mut added.expr {
                for element in &mut list.elements {
                    self.visit(element);
                    wrap(element, COPY);
                }
            }
            return;
        }
        call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(|it| self.visit(it));
        let name = &*call.func_name;
        let is_operator = call.target.is_none() && !name.starts_with(char::is_alphabetic);
        let is_math = name.starts_with("math.")
            || matches!(call.target.as_deref(), Some(IdedExpr { expr: Expr::Ident(it), .. }) if it == "math");
        let replacement = match name {
            operators::INDEX if call.args.first().is_some_and(|it| !self.is_input(it)) => INDEX,
            operators::OPT_INDEX | operators::OPT_SELECT => OPTIONAL_INDEX,
            operators::ADD if !call.args.iter().any(is_integer) => ADD,
            _ if is_operator || is_math || UNMETERED.contains(&name) || COSTLY.contains(&name) => {
                return;
            }
            // Any other function builds at most about a copy of its operands.
            _ => {
                let built = operands(call).filter(|it| !matches!(it.expr, Expr::Literal(_)));
                return built.for_each(|it| wrap(it, COPY));
            }
        };
        replacement.clone_into(&mut call.func_name);
    }

    fn visit_loop(&mut self, it: &mut ComprehensionExpr) {
        self.visit(&mut it.iter_range);
        wrap(&mut it.iter_range, READ);
        self.visit_copied(&mut it.accu_init);
        let outer = self.locals.len();
        self.locals.extend([&it.iter_var, &it.accu_var].into_iter().chain(&it.iter_var2).cloned());
        for node in [&mut it.loop_cond, &mut it.loop_step, &mut it.result] {
            self.visit(node);
        }
        self.locals.truncate(outer);
        // `all` and `exists` go on after an error in their step, but not after one in their
        // condition. The other loops have a guard, or else copy an element in each turn.
        match (&it.loop_cond.expr, &mut it.loop_step.expr) {
            (Expr::Literal(_), Expr::Call(step)) if step.func_name == operators::CONDITIONAL => {
                step.args.iter_mut().take(1).for_each(|guard| wrap(guard, TICK));
            }
            (Expr::Literal(_), _) => {}
            _ => wrap(&mut it.loop_cond, TICK),
        }
    }
}

/// The operands of a call: its target, unless that is a namespace, and its arguments.
fn operands(call: &mut CallExpr) -> impl Iterator<Item = &mut IdedExpr> {
    let target = call.target.as_deref_mut().filter(|target| !is_namespace(target));
    target.into_iter().chain(&mut call.args)
}

fn is_integer(node: &IdedExpr) -> bool {
    matches!(node.expr, Expr::Literal(LiteralValue::Int(_)))
}

/// A call that is charged before it runs: `a.f(b)` becomes `@charge("f", a, b).f(b)`. An operand
/// that this names twice is first bound to a variable, unless it is a literal.
fn charged(mut costly: CallExpr) -> IdedExpr {
    let (mut charge, mut bound) = (vec![string(&costly.func_name)], Vec::new());
    let mut all = operands(&mut costly);
    let first = all.next();
    for (at, operand) in all.enumerate() {
        if !matches!(operand.expr, Expr::Literal(_)) {
            let name = format!("@operand{at}");
            let value = std::mem::replace(operand, node(Expr::Ident(name.clone())));
            bound.push((name, value));
        }
        charge.push(operand.clone());
    }
    if let Some(first) = first {
        charge.insert(1, take(first));
        *first = call(CHARGE, charge);
    }
    bound.into_iter().fold(node(Expr::Call(costly)), |body, (name, value)| bind(name, value, body))
}

/// `body` with a variable, in CEL's form for that: a loop of no turns, with `name` as its total.
fn bind(name: String, value: IdedExpr, body: IdedExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::new(Vec::new()))),
        iter_var: "@unused".to_owned(),
        iter_var2: None,
        accu_init: value,
        loop_cond: node(Expr::Literal(LiteralValue::Boolean(false.into()))),
        loop_step: node(Expr::Ident(name.clone())),
        accu_var: name,
        result: body,
    })))
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args }))
}

fn string(text: &str) -> IdedExpr {
    node(Expr::Literal(LiteralValue::String(text.to_owned().into())))
}

fn wrap(node: &mut IdedExpr, function: &str) {
    *node = call(function, vec![take(node)]);
}
