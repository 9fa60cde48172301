//! What the policy changes in a request to a model, where it would otherwise have to refuse it.

use std::collections::BTreeMap;
use std::sync::Arc;

use doorward_value::{Value, json};

use super::Endpoint;
use super::tool_results::tool_results;
use crate::Policy;
use crate::verdict::Objection;

const WEB_SEARCH: &str = "web_search";

/// Changes to a request. The verdict's event tells of each.
#[derive(Clone, Debug, Default)]
pub struct Amendment {
    /// JSON pointers to the tools' results that a rule withholds, each with what takes its place.
    withheld: Vec<(String, Value)>,
    /// By rule, how many results it withholds, and how many it would but for `mode: observe`.
    counts: [BTreeMap<Arc<str>, u64>; 2],
    drops_search: bool,
    /// The most output that the budgets have room for.
    pub max_output: Option<u64>,
}

impl Policy {
    /// It depends on nothing else, so a conversation that is sent again is changed in the same way.
    /// `may_drop_search` is for a client that offers web search unasked, and works without it.
    pub fn amend(&self, agent: &str, request: &Value, may_drop_search: bool) -> Amendment {
        let lacks_search = || {
            self.agent(agent)
                .is_some_and(|it| !it.observe && !it.grants.has_provider_tool(WEB_SEARCH))
        };
        let mut offered = request["tools"].as_array().into_iter().flatten();
        let drops_search = may_drop_search && offered.any(is_search) && lacks_search();
        let mut amendment = Amendment { drops_search, ..Amendment::default() };
        if self.result_rules.is_empty() {
            return amendment;
        }
        for result in tool_results(request) {
            let screening =
                self.screen_any_of(agent, result.tools.as_deref(), &result.parts(), None);
            // A hook or a door may have withheld it already, in words that the rule matches.
            let is_new = |it: &Objection| result.parts() != [&Value::from(&*it.reason)];
            let [denial, observed] =
                [screening.denial, screening.observed].map(|it| it.filter(is_new));
            for (counts, objection) in amendment.counts.iter_mut().zip([&denial, &observed]) {
                if let Some(rule) = objection.as_ref().and_then(|it| it.rule.clone()) {
                    *counts.entry(rule).or_default() += 1;
                }
            }
            amendment.withheld.extend(denial.map(|it| result.replaced(&it.reason)));
        }
        amendment
    }
}

impl Amendment {
    /// `request` as it is to be judged, if that differs.
    pub fn applied_to(&self, request: &Value) -> Option<Value> {
        (self.drops_search || !self.withheld.is_empty()).then(|| {
            let mut amended = request.clone();
            self.apply(&mut amended);
            amended
        })
    }

    pub fn apply(&self, request: &mut Value) {
        for (pointer, replacement) in &self.withheld {
            request.pointer_mut(pointer).into_iter().for_each(|it| it.clone_from(replacement));
        }
        if self.drops_search
            && let Some(Value::Array(tools)) = request.get_mut("tools")
        {
            tools.retain(|tool| !is_search(tool));
        }
        let Some(most) = self.max_output else { return };
        let caps = Endpoint::of(request).output_caps();
        for &cap in caps {
            match request[cap].as_u64() {
                Some(asked) => request[cap] = asked.min(most).into(),
                None if caps.len() == 1 => request[cap] = most.into(),
                None => {}
            }
        }
    }

    /// For the `detail` of the call's event.
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let counts = ["withheld", "wouldWithhold"].into_iter().zip(&self.counts);
        let counts = counts.filter(|(_, it)| !it.is_empty()).map(|(name, it)| (name, json!(it)));
        counts
            .chain(self.drops_search.then(|| ("droppedTools", json!([WEB_SEARCH]))))
            .chain(self.max_output.map(|most| ("maxOutputTokens", most.into())))
    }
}

fn is_search(tool: &Value) -> bool {
    tool["type"] == WEB_SEARCH
}
