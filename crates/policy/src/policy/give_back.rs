//! What a call through a door gets back of all that it used up, if it came to nothing.

use chrono::{DateTime, Utc};
use doorward_value::Map;
use rust_decimal::Decimal;

use super::Policy;
use crate::counter::Counter;
use crate::rules::claim::{Claim, Guard};

/// How a door knows that a call came to nothing. An outcome that is in any doubt is neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    /// No server, provider or process took the call.
    NotStarted,
    /// The server, provider or process itself said that the call failed.
    FailedUpstream,
}

impl Setback {
    /// The member of a result's `detail` that records it, and is then true.
    pub fn key(self) -> &'static str {
        match self {
            Self::NotStarted => "notStarted",
            Self::FailedUpstream => "failedUpstream",
        }
    }

    pub fn recorded_in(detail: &Map) -> Option<Self> {
        [Self::NotStarted, Self::FailedUpstream]
            .into_iter()
            .find(|it| detail.contains_key(it.key()))
    }
}

impl Policy {
    /// Whether what `rule` took is given back. Without a rule, it was `risk: high` or a separation.
    pub fn gives_back(&self, rule: Option<&str>, setback: Setback) -> bool {
        let is_lenient =
            |name: &str| self.rules.all().iter().any(|it| it.gives_back && *it.name == *name);
        setback == Setback::NotStarted || rule.is_some_and(is_lenient)
    }

    /// What to take off each total that `claims` were charged to at `time`.
    /// Budgets are not among them: those are settled by what the call used.
    pub fn refunds(
        &self,
        claims: &[Claim],
        time: DateTime<Utc>,
        setback: Setback,
    ) -> Vec<(Counter, Decimal)> {
        let mut refunds = Vec::new();
        for claim in claims.iter().filter(|claim| claim.meter.is_none()) {
            let is_limit = matches!(claim.guard, Guard::Add { .. });
            if self.gives_back(claim.refusal.rule.as_deref().filter(|_| is_limit), setback) {
                let charge = claim.settle(time, &mut |_| Decimal::ZERO).1;
                // Two separations can share a total, which the call was charged to once.
                refunds.extend(charge.filter(|charge| is_limit || !refunds.contains(charge)));
            }
        }
        refunds
    }
}
