//! Rules that keep a result from the agent.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::Code;
use crate::file::{self, Mode, filled};
use crate::name::{Name, Names};
use crate::policy::Definitions;
use crate::yaml::Spot;
use crate::{Kind, Layer, Mistake, Objection, Policy, json};
use doorward_content::{MASK, Pattern};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ResultRule")]
pub(crate) struct WrittenResultRule {
    /// Unique.
    name: String,
    /// Default: every tool, command and child agent.
    tools: Option<Vec<String>>,
    /// Narrows the rule to agents with these roles.
    roles: Option<Vec<String>>,
    /// A pattern that occurs in the result.
    matches: file::WrittenPattern,
    /// Keys with dots between them. Only that part of the result is searched.
    path: Option<String>,
    /// Tells the agent what to do instead.
    message: Option<String>,
    mode: Option<Mode>,
}

#[derive(Debug)]
pub(crate) struct ResultRule {
    tools: Option<Names>,
    roles: Vec<String>,
    pattern: Pattern,
    path: Vec<String>,
    observe: bool,
    objection: Objection,
}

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
        let agent = self.agent(agent);
        // The record masks names too, and such a name could have been any tool's.
        let could_be_any = tool.is_some_and(|tool| tool.contains(MASK));
        let (tool, mut screening) = (tool.map(Name::versioned), Screening::default());
        let may_match = self.result_sieve.sift(parts);
        for (position, rule) in self.result_rules.iter().enumerate() {
            let covered = rule
                .tools
                .as_ref()
                .is_none_or(|it| could_be_any || tool.is_some_and(|tool| it.cover(tool)))
                && (rule.roles.is_empty()
                    || agent.is_none_or(|agent| rule.roles.iter().any(|it| **it == *agent.role)));
            if covered
                && may_match(position)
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

impl ResultRule {
    pub fn compile(
        written: &WrittenResultRule,
        spot: Spot,
        defined: &Definitions,
    ) -> Result<Self, Mistake> {
        let roles = filled(&written.roles, spot, "roles")?.unwrap_or_default();
        defined.check_roles(roles, spot.at("roles"))?;
        let path: Vec<_> =
            written.path.iter().flat_map(|it| it.split('.')).map(str::to_owned).collect();
        if path.iter().any(String::is_empty) {
            return Err(spot.at("path").mistake("a path is keys with dots between them"));
        }
        let name = &written.name;
        let advice = written.message.as_deref().map_or(
            "The call itself ran, so do not repeat it: go on without, or ask the person you work for.",
            str::trim,
        );
        let reason = format!("The rule `{name}` withholds this result. {advice}");
        Ok(Self {
            tools: filled(&written.tools, spot, "tools")?.map(|list| Names::new(Kind::Tool, list)),
            roles: roles.to_vec(),
            pattern: written.matches.compile(spot.at("matches"))?,
            path,
            observe: written.mode == Some(Mode::Observe),
            objection: Objection::deny(Layer::Rule, Code::ResultDenied, reason)
                .by(&name.as_str().into()),
        })
    }

    /// Its pattern, if that is searched for in the whole result.
    pub fn whole_pattern(&self) -> Option<&Pattern> {
        self.path.is_empty().then_some(&self.pattern)
    }

    fn found_at(&self, value: &Value, path: &[String]) -> bool {
        let Some((key, rest)) = path.split_first() else {
            return self.pattern.found_in_json(value);
        };
        match value {
            Value::Object(members) => members.get(key).is_some_and(|it| self.found_at(it, rest)),
            Value::Array(items) => items.iter().any(|item| self.found_at(item, path)),
            // Text in which the path cannot be followed is searched whole: bad JSON hides nothing.
            Value::String(text) => match json::parse(text.as_bytes()) {
                Ok(inner @ (Value::Object(_) | Value::Array(_))) => self.found_at(&inner, path),
                _ => self.pattern.found_in_json(value),
            },
            _ => false,
        }
    }
}
