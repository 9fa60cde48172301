//! Rules that keep a result from the agent.

use doorward_content::Pattern;
use doorward_value::{Value, json};

use super::definitions::Definitions;
use crate::data::name::Names;
use crate::file::{Mode, WrittenResultRule, filled};
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;
use crate::verdict::Objection;
use crate::{Code, Kind, Layer};

#[derive(Debug)]
pub(crate) struct ResultRule {
    pub tools: Option<Names>,
    pub roles: Vec<String>,
    pattern: Pattern,
    pub path: Vec<String>,
    pub observe: bool,
    pub is_of_a_team: bool,
    pub objection: Objection,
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
        let name = defined.rule_name(&written.name);
        let advice = written.message.as_deref().map_or(
            "The call itself ran, so do not repeat it: go on without, or ask the person you work for.",
            str::trim,
        );
        let reason = format!("The rule `{name}` withholds this result. {advice}");
        Ok(Self {
            tools: filled(&written.tools, spot, "tools")?.map(|list| Names::new(Kind::Tool, list)),
            roles: defined.full_names(roles),
            is_of_a_team: defined.team.is_some(),
            pattern: written.matches.compile(spot.at("matches"))?,
            path,
            observe: written.mode == Some(Mode::Observe),
            objection: Objection::deny(Layer::Rule, Code::ResultDenied, reason).by(&name),
        })
    }

    /// Its pattern, if that is searched for in the whole result.
    pub fn whole_pattern(&self) -> Option<&Pattern> {
        self.path.is_empty().then_some(&self.pattern)
    }

    pub fn found_at(&self, value: &Value, path: &[String]) -> bool {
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
