//! The values of variables, converted once for all the rules that read them alike.

use cel::common::value::CowVal;
use cel::context::VariableResolver;

use super::analysis::VariableUse;
use super::values::CelValue;
use super::variables::Variable;
use crate::input::RuleInput;
use crate::level::Level;

/// The most values that are kept for later rules. It bounds the memory of one call, since each
/// value may be large.
const MAX_KEPT: usize = 8;

/// The variables of one [`RuleInput`], as CEL values.
///
/// A value is reused only by an expression that reads exactly the same fields. So no rule sees a
/// value whose keys were checked for another rule's spellings, or fails on a field that only
/// another rule reads.
pub(crate) struct Bindings<'a> {
    input: &'a RuleInput<'a>,
    converted: Vec<Binding<'a>>,
}

/// One converted value.
struct Binding<'a> {
    made_for: &'a VariableUse,
    level: Level,
    value: CelValue<'a>,
    /// Whether the expression that is being evaluated reads this value.
    is_in_scope: bool,
}

impl<'a> Bindings<'a> {
    /// It converts nothing until an expression is evaluated.
    pub fn new(input: &'a RuleInput<'a>) -> Self {
        Self { input, converted: Vec::new() }
    }

    pub fn input(&self) -> &'a RuleInput<'a> {
        self.input
    }

    /// Puts exactly the variables of one expression in scope.
    ///
    /// All are converted before the expression runs. So ambiguous arguments fail the rule even
    /// where `||`, `&&` or `?.` would have absorbed the error.
    pub(super) fn bind(&mut self, uses: &'a [VariableUse], level: Level) -> Result<(), String> {
        self.converted.truncate(MAX_KEPT);
        self.converted.iter_mut().for_each(|binding| binding.is_in_scope = false);
        for wanted in uses {
            let fits = |binding: &&mut Binding| {
                // Every level sees the same arguments.
                (binding.level == level || wanted.variable == Variable::Args)
                    && binding.made_for.variable == wanted.variable
                    && binding.made_for.usage == wanted.usage
            };
            match self.converted.iter_mut().find(fits) {
                Some(binding) => binding.is_in_scope = true,
                None => {
                    let value = wanted.variable.value(&wanted.usage, self.input, level)?;
                    let binding = Binding { made_for: wanted, level, value, is_in_scope: true };
                    self.converted.push(binding);
                }
            }
        }
        Ok(())
    }
}

impl VariableResolver for Bindings<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        let found = self.converted.iter().find(|it| it.is_in_scope && it.made_for.name == name)?;
        Some(CowVal::Borrowed(&*found.value))
    }
}
