//! The most that a request can use, and how that is lowered to fit a budget.

use chrono::{DateTime, Utc};
use doorward_value::Value;
use rust_decimal::Decimal;

use super::request::{Endpoint, InputBound, size};
use super::{Meter, Model};
use crate::Judgement;
use crate::counter::Counter;
use crate::rules::claim::Guard;

/// The most answers that one request may ask for.
const MAX_CHOICES: u64 = 128;
/// With room for less, an answer would too often be cut short.
const LEAST_OUTPUT: u64 = 4096;

/// In tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct UsageBound {
    pub(super) input: u64,
    /// For each choice.
    pub(super) output: u64,
    /// A prediction's rejected tokens are billed as output.
    pub(super) predicted: u64,
    /// Zero where no model runs.
    pub(super) choices: u64,
    /// How far `output` can be lowered, if the provider is sure to obey that.
    least_output: Option<u64>,
}

impl UsageBound {
    pub(crate) fn of(model: &Model, request: &Value) -> Self {
        let endpoint = Endpoint::of(request);
        let unset = match endpoint {
            Endpoint::CountTokens | Endpoint::InputTokens | Endpoint::Stored => {
                return Self::default();
            }
            Endpoint::Embeddings => 0,
            Endpoint::Chat | Endpoint::Responses | Endpoint::Compact | Endpoint::Messages => {
                model.max_output_tokens
            }
        };
        // A provider may read "500", 0 or -1 in its own way, so those count as no bound at all.
        let given = |keys: &'static [&str]| {
            let given = keys.iter().map(|key| &request[key]).filter(|value| !value.is_null());
            given.map(|value| value.as_u64().filter(|&count| count > 0))
        };
        let largest = |keys, unbounded| given(keys).map(|it| it.unwrap_or(unbounded)).max();
        let caps = endpoint.output_caps();

        // Providers of the chat format differ in which member they obey, so none is added there.
        let has_cap = given(caps).next().is_some() || endpoint == Endpoint::Responses;
        let thinking = request["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
        let seen = InputBound::of(request);
        Self {
            input: seen.tokens.max(if seen.is_partial { model.max_input_tokens } else { 0 }),
            output: largest(caps, unset).unwrap_or(unset),
            predicted: request.get("prediction").map_or(0, size),
            choices: largest(&["n", "best_of"], MAX_CHOICES).unwrap_or(1),
            least_output: (has_cap && given(caps).all(|it| it.is_some()))
                .then_some(thinking.saturating_add(LEAST_OUTPUT)),
        }
    }
}

impl Judgement {
    /// Lowers a model call's output to what its budgets have room for, if it would be refused
    /// otherwise. Only a door can hold a call to that.
    pub fn fit_to_budgets(
        &mut self,
        now: DateTime<Utc>,
        total: &mut dyn FnMut(&Counter) -> Decimal,
    ) {
        let (Some(model), Some(bound)) = (&self.model, self.bound) else { return };
        let Some(least) = bound.least_output.filter(|&least| least < bound.output) else { return };
        let enforced = self.claims.iter().filter(|claim| !claim.observed);
        let left = enforced.filter_map(|claim| match (claim.meter, &claim.guard) {
            (Some(meter), Guard::Add { max, .. }) => {
                Some((meter, max.saturating_sub(total(&claim.reads(now)))))
            }
            _ => None,
        });
        let left: Vec<_> = left.collect();
        let ceiling = |meter: Meter, output| model.ceiling(meter, UsageBound { output, ..bound });
        let fits = |output| {
            left.iter().all(|&(meter, left)| ceiling(meter, output).is_some_and(|it| it <= left))
        };
        if fits(bound.output) || !fits(least) {
            return;
        }
        let (mut most, mut too_many) = (least, bound.output);
        while too_many - most > 1 {
            let middle = most.midpoint(too_many);
            *(if fits(middle) { &mut most } else { &mut too_many }) = middle;
        }
        // The other half is for calls that come while this one runs.
        let output = least.max(most / 2);
        for claim in &mut self.claims {
            if let (Some(meter), Guard::Add { amount, .. }) = (claim.meter, &mut claim.guard) {
                *amount = ceiling(meter, output).unwrap_or(*amount);
            }
        }
        self.amendment.max_output = Some(output);
    }
}
