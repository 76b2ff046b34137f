//! Selection that fails closed.
//!
//! The library's `.?` and `[?]` give "no value" for any error, so a string that a server parses as
//! an object would pass for an object without the key. Here only a map, a list or `null` can lack
//! a member.

use cel::ExecutionError;
use cel::common::types::{CelBool, CelNull, CelOptional};
use cel::common::value::{CowVal, Val};

use super::metering::{Operands, Outcome, charge_copy, operands};

/// `a.b` and `a[b]`, where `a` may be an optional value.
pub(super) const INDEX: &str = "@index";
/// `a.?b` and `a[?b]`.
pub(super) const OPTIONAL_INDEX: &str = "@optional_index";
/// `has(a.b)`.
pub(super) const HAS: &str = "@has";

pub(super) fn index<'b, 'v>(all: Operands<'b, 'v>) -> Outcome<'b, 'v> {
    if all.first().is_some_and(|it| it.downcast_ref::<CelOptional>().is_some()) {
        return optional_index(all);
    }
    let [container, key] = operands(all)?;
    match container {
        CowVal::Borrowed(container) => member(container, key.as_ref()),
        CowVal::Owned(container) => {
            Ok(CowVal::Owned(member(container.as_ref(), key.as_ref())?.into_owned()))
        }
    }
}

pub(super) fn optional_index<'b, 'v>(all: Operands<'b, 'v>) -> Outcome<'b, 'v> {
    let [container, key] = operands(all)?;
    let found = optional_member(container.as_ref(), key.as_ref())?;
    found.iter().try_for_each(|it| charge_copy(it.as_ref()))?;
    Ok(CowVal::owned(CelOptional::from(found.map(CowVal::into_owned))))
}

pub(super) fn has<'b, 'v>(all: Operands<'b, 'v>) -> Outcome<'b, 'v> {
    let [container, key] = operands(all)?;
    let is_present = optional_member(container.as_ref(), key.as_ref())?.is_some();
    Ok(CowVal::Borrowed(if is_present { &CelBool::TRUE } else { &CelBool::FALSE }))
}

fn member<'b, 'v>(container: &'b (dyn Val + 'v), key: &dyn Val) -> Outcome<'b, 'v> {
    let indexer = container.as_indexer().ok_or_else(|| ExecutionError::UnexpectedType {
        got: container.get_type().name().to_owned(),
        want: "map".to_owned(),
    })?;
    indexer.get(key)
}

fn optional_member<'b, 'v>(
    container: &'b (dyn Val + 'v),
    key: &dyn Val,
) -> Result<Option<CowVal<'b, 'v>>, ExecutionError> {
    let container =
        container.downcast_ref::<CelOptional>().map_or(Some(container), |it| it.option());
    // Models write `null` for an optional argument that they leave out.
    let Some(container) = container.filter(|it| it.downcast_ref::<CelNull>().is_none()) else {
        return Ok(None);
    };
    match member(container, key) {
        Err(ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_)) => Ok(None),
        found => found.map(Some),
    }
}
