//! A condition on who a caller is, such as the one for a role.

use std::sync::Arc;

use mcpool::Diagnostic;
use mcpool::internal::config::ConfigNode;
use mcpool::internal::intercept::CallerContext;

use super::read::read_expression;
use crate::budget;
use crate::expression::{Bindings, Expression, Variable, VariableSet};
use crate::input::{RuleInput, Subject, SubjectKind};
use crate::level::Level;

/// A CEL condition that reads only `principal`.
#[derive(Clone)]
pub struct PrincipalCondition {
    source: String,
    expression: Arc<Expression>,
}

impl PrincipalCondition {
    /// Compiles the value of `key`.
    pub fn read(node: &ConfigNode, key: &str) -> Result<Self, Diagnostic> {
        let expression = read_expression(node, key)?;
        if !expression.variables().is_subset(VariableSet::of(&[Variable::Principal])) {
            return Err(node
                .error(format!("`{key}` can read only `principal`"))
                .help("write it like `'finance' in principal.groups`"));
        }
        Ok(Self {
            source: node.text().unwrap_or_default().to_owned(),
            expression: Arc::new(expression),
        })
    }

    /// The condition as it was written.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether the condition is true of this caller. One that fails, as on a missing claim, is not.
    pub fn holds(&self, context: &CallerContext) -> bool {
        let subject = Subject::new(SubjectKind::Tool, "", false, "", None);
        let input = RuleInput::new(&subject, "", context);
        budget::in_full(|| self.expression.is_true(&mut Bindings::new(&input), Level::Gateway))
            == Ok(true)
    }
}

impl PartialEq for PrincipalCondition {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}
