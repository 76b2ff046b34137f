//! Who may approve a call.

use std::collections::HashMap;
use std::sync::Arc;

use mcpool::internal::config::ConfigNode;
use mcpool::internal::intercept::{CallerContext, Identity};
use mcpool_wire::json;
use parking_lot::Mutex;

use super::Delivery;
use crate::caller::principal_id;
use crate::rules::PrincipalCondition;

const MAX_COMPILED: usize = 256;

/// What the rules that ask demand of an approver. It is stored with the approval, so that every
/// node applies the same, whatever its config.
#[derive(PartialEq)]
pub(crate) struct Eligibility {
    /// Conditions on the approver, all of which must hold.
    pub approvers: Vec<String>,
    pub self_approval: bool,
}

/// Who decides an approval.
pub struct Decider {
    /// The name in the audit trail.
    pub(super) name: String,
    context: CallerContext,
    /// Whether a credential of their own says who they are.
    is_verified: bool,
}

impl Decider {
    /// Whoever has the store or the admin token, as the principal `principal`. Nothing verifies `name`.
    pub fn operator(principal: &str, name: Option<&str>) -> Self {
        let identity = Identity { principal: principal.to_owned(), ..Identity::default() };
        Self {
            name: name.map_or("operator".to_owned(), |name| format!("operator:{name}")),
            context: CallerContext {
                identity: Some(Arc::new(identity)),
                ..CallerContext::default()
            },
            is_verified: false,
        }
    }

    /// A caller with a key or a token of their own.
    pub fn verified(context: CallerContext) -> Self {
        let name = context
            .user
            .as_ref()
            .map_or(principal_id(&context).to_owned(), |user| format!("user:{user}"));
        Self { name, context, is_verified: true }
    }

    fn made(&self, call: &[u8]) -> bool {
        let is = |key, own: &str| json::get_text(call, key).as_deref() == Some(own);
        self.is_verified
            && (is("principal", principal_id(&self.context))
                || self.context.user.as_deref().is_some_and(|user| is("user", user)))
    }
}

/// The conditions of the approvals seen so far, compiled. `None` is one that does not compile.
#[derive(Default)]
pub(super) struct ApproverConditions(Mutex<HashMap<String, Option<PrincipalCondition>>>);

impl ApproverConditions {
    /// Why `decider` may not approve the call that `call` describes, if they may not.
    pub fn objection(&self, call: &[u8], decider: &Decider) -> Option<Delivery> {
        if decider.made(call) && !json::is_true(call, &["self_approval"]) {
            return Some(Delivery::OwnCall);
        }
        let holds = |source| {
            let condition = json::text(source).and_then(|source| self.compiled(&source));
            condition.is_some_and(|condition| condition.holds(&decider.context))
        };
        let mut sources = json::elements(json::get(call, "approvers").unwrap_or_default());
        (!sources.all(holds)).then_some(Delivery::NotAnApprover)
    }

    fn compiled(&self, source: &str) -> Option<PrincipalCondition> {
        let mut compiled = self.0.lock();
        if compiled.len() >= MAX_COMPILED {
            compiled.clear();
        }
        let compile = || {
            PrincipalCondition::read(&ConfigNode::from_json(&source.into()).ok()?, "approvers").ok()
        };
        compiled.entry(source.to_owned()).or_insert_with(compile).clone()
    }
}
