//! Judging a result before the agent sees it.

use doorward_content::holds_mask;
use doorward_value::Value;

use super::Policy;
use crate::data::name::Name;
use crate::verdict::Objection;

/// What the rules say of a result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Screening {
    pub denial: Option<Objection>,
    /// A denial that `mode: observe` kept from being enforced.
    pub observed: Option<Objection>,
}

impl Policy {
    /// Judges the `parts` of a result, before they are masked. `tool` gave it, if that is known.
    pub fn screen(&self, agent: &str, tool: Option<&str>, parts: &[&Value]) -> Screening {
        self.screen_apart(agent, tool, parts, None)
    }

    pub fn has_team_result_rules(&self) -> bool {
        self.result_rules.last().is_some_and(|rule| rule.is_of_a_team)
    }

    /// As [`Self::screen`], where a team's own rules are shown `for_team` in place of `parts`.
    pub fn screen_apart(
        &self,
        agent: &str,
        tool: Option<&str>,
        parts: &[&Value],
        for_team: Option<&[&Value]>,
    ) -> Screening {
        self.screen_any_of(agent, Some(tool.as_slice()), parts, for_team)
    }

    /// For a tool that goes by all of these names. Without them, it could be any tool.
    pub(crate) fn screen_any_of(
        &self,
        agent: &str,
        tools: Option<&[impl AsRef<str>]>,
        parts: &[&Value],
        for_team: Option<&[&Value]>,
    ) -> Screening {
        let (agent, mut screening) = (self.agent(agent), Screening::default());
        // The record masks names too, and such a name could have been any tool's.
        let tools = tools.filter(|names| !names.iter().any(|it| holds_mask(it.as_ref())));
        let may_match = self.result_sieve.sift(parts);
        for (position, rule) in self.result_rules.iter().enumerate() {
            let covered = rule.tools.as_ref().zip(tools).is_none_or(|(listed, tools)| {
                tools.iter().any(|it| listed.cover(Name::versioned(it.as_ref())))
            }) && (rule.roles.is_empty()
                || agent.is_none_or(|agent| rule.roles.iter().any(|it| **it == *agent.role)));
            let apart = for_team.filter(|_| rule.is_of_a_team);
            let parts = apart.unwrap_or(parts);
            if covered
                && (apart.is_some() || may_match(position))
                && parts.iter().any(|part| rule.found_at(part, &rule.path))
            {
                let observed = rule.observe || agent.is_some_and(|agent| agent.observe);
                let slot = if observed { &mut screening.observed } else { &mut screening.denial };
                if slot.as_ref().is_none_or(|first| rule.objection.rule < first.rule) {
                    *slot = Some(rule.objection.clone());
                }
            }
        }
        screening
    }
}
