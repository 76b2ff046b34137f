//! Charges the operations of an expression to the [budget](crate::budget).
//!
//! An operation that can build much more than it reads is charged before it runs. Memory is never
//! refunded within an expression.

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};

use crate::budget::{self, Exceeded, Limits};

/// `a + b`.
pub(super) const ADD: &str = "@add";
/// Its second operand, once a call of the function that the first names has been charged. The
/// second and later operands are those of that call.
pub(super) const CHARGE: &str = "@charge";
/// Its operand, charged as a copy.
pub(super) const COPY: &str = "@copy";
/// Its operand, charged as read once.
pub(super) const READ: &str = "@read";
/// Its operand, charged as one turn of a loop.
pub(super) const TICK: &str = "@tick";

/// The functions that can take much more time or memory than a copy of their operands.
pub(super) const COSTLY: &[&str] =
    &["distinct", "format", "indexOf", "join", "lastIndexOf", "quote", "range", "replace", "split"];

/// The memory of one value in a list, with what the allocator adds, apart from its text.
const VALUE_BYTES: usize = 96;
/// The steps of one turn of a loop, so that the clock is read every few turns.
const TURN_STEPS: usize = 512;

pub(super) type Operands<'b, 'v> = Vec<CowVal<'b, 'v>>;
pub(super) type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

impl From<Exceeded> for ExecutionError {
    fn from(exceeded: Exceeded) -> Self {
        Self::function_error("budget", exceeded)
    }
}

pub(super) fn operands<'b, 'v, const N: usize>(
    all: Operands<'b, 'v>,
) -> Result<[CowVal<'b, 'v>; N], ExecutionError> {
    all.try_into().map_err(|all: Vec<_>| ExecutionError::invalid_argument_count(N, all.len()))
}

/// About how much memory a copy of `value` takes.
fn size(value: &dyn Val) -> usize {
    let inside = if let Some(text) = value.downcast_ref::<CelString>() {
        text.len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| size(key.inner()) + size(item.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map_or(0, size)
    };
    VALUE_BYTES + inside
}

pub(super) fn charge_copy(value: &dyn Val) -> Result<(), Exceeded> {
    let size = size(value);
    budget::allocate(size)?;
    budget::spend(size)
}

pub(super) fn copy<'b, 'v>(all: Operands<'b, 'v>) -> Outcome<'b, 'v> {
    let [value] = operands(all)?;
    charge_copy(value.as_ref())?;
    budget::spend(TURN_STEPS)?;
    Ok(value)
}

pub(super) fn read<'b, 'v>(all: Operands<'b, 'v>) -> Outcome<'b, 'v> {
    let [value] = operands(all)?;
    budget::spend(size(value.as_ref()))?;
    Ok(value)
}

pub(super) fn tick<'b, 'v>(all: Operands<'b, 'v>) -> Outcome<'b, 'v> {
    let [value] = operands(all)?;
    budget::spend(TURN_STEPS)?;
    Ok(value)
}

pub(super) fn add<'b, 'v>(all: Operands<'b, 'v>) -> Outcome<'b, 'v> {
    let [left, right] = operands(all)?;
    charge_copy(left.as_ref())?;
    charge_copy(right.as_ref())?;
    let adder = left.as_adder().ok_or_else(|| {
        let types = [&left, &right].map(|it| it.get_type().name().to_owned());
        ExecutionError::no_such_overload("_+_", types.into())
    })?;
    Ok(CowVal::Owned(adder.add(right.as_ref())?.into_owned()))
}

pub(super) fn charge<'b, 'v>(mut all: Operands<'b, 'v>) -> Outcome<'b, 'v> {
    let name = all[0].downcast_ref::<CelString>().map_or("", |it| it.inner());
    charge_call(name, &all[1..])?;
    Ok(all.swap_remove(1))
}

/// Charges a call of one of the [`COSTLY`] functions.
fn charge_call(name: &str, all: &[CowVal]) -> Result<(), Exceeded> {
    let read: usize = all.iter().map(|it| size(it.as_ref())).sum();
    budget::spend(read)?;
    let text = |at: usize| {
        all.get(at).and_then(|it| it.downcast_ref::<CelString>()).map_or("", |it| it.inner())
    };
    let count = |at: usize| usize::try_from(*all.get(at)?.downcast_ref::<CelInt>()?.inner()).ok();
    let items =
        || all.first().and_then(|it| it.downcast_ref::<CelList>()).map_or(0, |it| it.inner().len());
    // The memory for this many bytes at each match. Counting stops where no budget would do.
    let at_each_match = |bytes: usize, most: Option<usize>| {
        let most = most.unwrap_or(usize::MAX).min(Limits::FULL.bytes / bytes + 1);
        text(0).matches(text(1)).take(most).count().saturating_mul(bytes)
    };
    let added = match name {
        "split" => at_each_match(VALUE_BYTES, count(2)),
        "replace" if text(2).len() > text(1).len() => {
            at_each_match(text(2).len() - text(1).len(), count(3))
        }
        "join" => items().saturating_mul(text(1).len()),
        "range" => count(0).unwrap_or(0).saturating_mul(VALUE_BYTES),
        "format" | "quote" => read.saturating_mul(4),
        // These compare at every position, in a copy with four bytes for each character.
        "indexOf" | "lastIndexOf" => {
            budget::spend(read.saturating_mul(1 + text(1).len() / 8))?;
            return budget::temporarily(|| budget::allocate(read.saturating_mul(4)));
        }
        // This compares each item with every other.
        "distinct" => budget::spend(items().saturating_mul(read / 32)).map(|()| 0)?,
        _ => 0,
    };
    budget::allocate(read.saturating_add(added))?;
    budget::spend(added)
}
