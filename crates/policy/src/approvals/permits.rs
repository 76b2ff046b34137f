//! The limit on how many calls of one principal may wait for an operator.

use dashmap::DashMap;

/// How many calls of each principal wait in this process.
#[derive(Default)]
pub(super) struct ApprovalPermits(DashMap<String, usize>);

impl ApprovalPermits {
    pub fn try_acquire<'a>(
        &'a self,
        principal: &'a str,
        limit: usize,
    ) -> Option<ApprovalPermit<'a>> {
        let count =
            *self.0.entry(principal.to_owned()).and_modify(|count| *count += 1).or_insert(1);
        // The permit is made in any case, so that dropping it undoes the count.
        Some(ApprovalPermit { permits: self, principal }).filter(|_| count <= limit)
    }
}

/// Counts one waiting call against its principal, until it is dropped.
pub(crate) struct ApprovalPermit<'a> {
    permits: &'a ApprovalPermits,
    principal: &'a str,
}

impl Drop for ApprovalPermit<'_> {
    fn drop(&mut self) {
        self.permits.0.remove_if_mut(self.principal, |_, count| {
            *count -= 1;
            *count == 0
        });
    }
}
