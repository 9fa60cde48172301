//! Calls to models, their tokens and their cost, by who made them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use doorward_gate::{SpendDetail, Spender, Spending};
use doorward_value::Number;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Audit, Readership, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpendBy {
    Person,
    #[default]
    Agent,
    Team,
    Model,
    Run,
}

impl SpendBy {
    pub const ALL: [Self; 5] = [Self::Person, Self::Agent, Self::Team, Self::Model, Self::Run];

    pub fn as_str(self) -> &'static str {
        ["person", "agent", "team", "model", "run"][self as usize]
    }

    fn name_of(self, spender: Spender) -> Option<String> {
        match self {
            Self::Person => spender.person.map(Into::into),
            Self::Agent => spender.agent.map(Into::into),
            Self::Team => spender.team.map(Into::into),
            Self::Model => spender.model.map(Into::into),
            Self::Run => spender.run.map(Into::into),
        }
    }
}

/// A call counts at the time of its result.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SpendQuery {
    #[serde(default)]
    pub by: SpendBy,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SpendTable {
    pub by: SpendBy,
    /// The highest cost first, and then the most tokens.
    pub spend: Vec<SpendLine>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpendLine {
    /// Null for the agents that are in no team.
    pub name: Option<String>,
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub tokens: u64,
    /// An exact decimal, in the currency of the policy's prices.
    pub cost: Number,
    /// How many calls used tokens that have no price.
    pub unpriced: u64,
}

impl Audit {
    pub fn spend(&self, query: SpendQuery, readership: &Readership) -> Result<SpendTable> {
        let line = |(name, it): (_, Spending)| SpendLine {
            name,
            calls: it.calls,
            input_tokens: it.input,
            output_tokens: it.output,
            tokens: it.tokens(),
            cost: it.cost.normalize().to_string().parse().expect("a decimal is a number"),
            unpriced: it.unpriced,
        };
        let sums = self.spend_over_time(query, readership, SpendDetail::Day, |_, _| {})?;
        Ok(SpendTable { by: query.by, spend: sums.into_iter().map(line).collect() })
    }

    /// Each name's sum, in the order of a [`SpendTable`]. On the way, `seen` is shown each part with a
    /// time in its day or hour, as `detail` says.
    pub fn spend_over_time(
        &self,
        SpendQuery { by, since, until }: SpendQuery,
        readership: &Readership,
        detail: SpendDetail,
        mut seen: impl FnMut(DateTime<Utc>, Spending),
    ) -> Result<Vec<(Option<String>, Spending)>> {
        let mut sums = BTreeMap::<_, Spending>::new();
        let detail = if by == SpendBy::Run { SpendDetail::Run } else { detail };
        self.each_spending(since, until, detail, |time, spender, spending| {
            if readership.covers(spender.person.as_deref(), spender.team.as_deref()) {
                seen(time, spending);
                *sums.entry(by.name_of(spender)).or_default() += spending;
            }
        })?;
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|(_, sum)| Reverse((sum.cost, sum.tokens())));
        Ok(sums)
    }
}
