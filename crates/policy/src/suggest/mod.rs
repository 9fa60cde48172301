//! A least-privilege policy, from the calls that agents were allowed.

mod arguments;
mod commands;
mod requests;
mod write;
mod yaml;

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_content::holds_mask;
use doorward_value::Value;
use serde::{Deserialize, Serialize};

use self::arguments::SeenArguments;
use self::commands::SeenCommands;
use crate::call::Call;
use crate::data::name::Name;
use crate::data::path;
use crate::policy::Policy;
use crate::policy::doubt::Gaps;
use crate::rules::command;
use crate::shell;
use crate::{Kind, model};

/// Agents choose the names, so there has to be an end to them.
const MAX_NAMES: usize = 5000;

/// A suggested policy.
#[derive(Debug, Serialize, Deserialize)]
pub struct Suggestion {
    /// Its YAML.
    pub policy: String,
    /// How many allowed calls it rests on.
    pub calls: u64,
    /// What its reader must know before applying it. The policy opens with these too.
    pub warnings: Vec<String>,
}

/// What agents have done, role by role.
pub struct Evidence<'a> {
    /// It gives agents their roles, and the suggestion its settings.
    active: &'a Policy,
    roles: BTreeMap<Arc<str>, RoleUsage>,
    /// Those that the active policy no longer has, with the role that they had.
    former_agents: BTreeMap<String, Arc<str>>,
    calls: u64,
    period: Option<(DateTime<Utc>, DateTime<Utc>)>,
    names: usize,
    /// The calls that the suggestion would not allow, by the reason.
    left_out: BTreeMap<&'static str, u64>,
}

#[derive(Default)]
struct RoleUsage {
    calls: u64,
    /// By the role's key, how often each name was called.
    names: BTreeMap<&'static str, BTreeMap<String, u64>>,
    /// By the tool's bare name, as rules cover it.
    arguments: BTreeMap<String, SeenArguments>,
    commands: SeenCommands,
    /// Some requests to models were not kept whole, so they may have used any provider's tool.
    has_unseen_requests: bool,
    /// Someone who is not in its present `groups` has used it.
    has_outsiders: bool,
}

impl<'a> Evidence<'a> {
    pub fn new(active: &'a Policy) -> Self {
        let (roles, former_agents, left_out) = Default::default();
        Self { active, roles, former_agents, calls: 0, period: None, names: 0, left_out }
    }

    /// Takes in a call that was allowed. `recorded_role` is the one that its agent had then.
    pub fn add(&mut self, call: &Call, recorded_role: &str, gaps: &Gaps) {
        self.calls += 1;
        self.period = Some((self.period.map_or(call.now, |(first, _)| first), call.now));
        if let Err(why) = self.admit(call, recorded_role, gaps) {
            *self.left_out.entry(why).or_default() += 1;
        }
    }

    fn admit(&mut self, call: &Call, recorded_role: &str, gaps: &Gaps) -> Result<(), &'static str> {
        if holds_mask(call.agent) {
            return Err("the agent's name was masked");
        }
        let agent = self.active.agent(call.agent);
        if agent.is_some_and(|agent| self.active.has_own_request_grants(call, agent)) {
            // Those grants stand in sections that the suggestion copies.
            return Ok(());
        }
        let name = match agent {
            Some(agent) => &agent.role,
            None => entry(&mut self.former_agents, call.agent, || recorded_role.into()),
        };
        let role = self.roles.entry(Arc::clone(name)).or_default();
        role.calls += 1;
        let member = agent.or_else(|| self.active.agents().find(|it| it.role == *name));
        role.has_outsiders |= member.is_none_or(|it| it.admits(call.person).is_err());

        let key = match call.kind {
            Kind::Tool => "tools",
            Kind::Model => "models",
            Kind::Spawn if self.active.agent(call.name).is_none() => {
                return Err("the policy has no agent by the child's name");
            }
            Kind::Spawn => "spawn",
            Kind::Resource if path::has_dot_segment(call.name) => {
                return Err("a URI with `..` in it cannot be granted");
            }
            Kind::Resource => "resources",
            Kind::Prompt => "prompts",
            Kind::Change => return Err("no agent makes changes"),
            Kind::Http => {
                return role.count("http", &requests::grant_for(call.args)?, &mut self.names);
            }
            Kind::Exec => {
                let words = command::argv(call).iter().filter_map(Value::as_str);
                return role.commands.add(words.map(str::to_owned).collect());
            }
        };
        role.grant(key, call.name, &mut self.names)?;
        if call.kind == Kind::Model {
            role.has_unseen_requests |= gaps.touch(&["args", "tools"]);
            let mut tools = model::provider_tools(call.args).into_iter();
            return tools.try_for_each(|tool| role.grant("provider_tools", tool, &mut self.names));
        }
        if call.kind != Kind::Tool {
            return Ok(());
        }
        let bare = Name::versioned(call.name).bare;
        let shell = self.active.tools.get(bare).and_then(|tool| tool.shell.as_ref());
        let Some(shell) = shell else {
            entry(&mut role.arguments, bare, SeenArguments::default).add(call.args, gaps);
            return Ok(());
        };
        let line = shell::read(call, shell).ok_or("the shell line is not on record")?;
        // Only what is written needs a grant. An argv has no other spelling than its words.
        let granted = line.commands.iter().filter_map(|command| {
            let words = || command.texts().into_iter().map(str::to_owned).collect();
            command.written.clone().map(|it| if it.is_empty() { words() } else { it })
        });
        let each: Vec<_> = granted.map(|words| role.commands.add(words)).collect();
        each.into_iter().collect::<Result<(), _>>()?;
        line.unclear
            .is_none_or(|unclear| unclear.within.is_some())
            .then_some(())
            .ok_or("the shell line cannot be judged before it runs, so it will be held")
    }
}

impl RoleUsage {
    fn grant(
        &mut self,
        key: &'static str,
        name: &str,
        total: &mut usize,
    ) -> Result<(), &'static str> {
        if name.contains('*') {
            return Err("the name has a `*`, which in a grant would admit other names");
        }
        self.count(key, name, total)
    }

    fn count(
        &mut self,
        key: &'static str,
        name: &str,
        total: &mut usize,
    ) -> Result<(), &'static str> {
        const MAX_BYTES: usize = 512;
        let names = self.names.entry(key).or_default();
        if let Some(count) = names.get_mut(name) {
            *count += 1;
        } else if holds_mask(name) {
            return Err("the name was masked");
        } else if *total == MAX_NAMES || name.len() > MAX_BYTES {
            return Err("there are too many names, or it is too long");
        } else {
            *total += 1;
            names.insert(name.to_owned(), 1);
        }
        Ok(())
    }
}

/// As `BTreeMap::entry`, but a key that is there already is not copied.
fn entry<'m, T>(map: &'m mut BTreeMap<String, T>, key: &str, new: impl FnOnce() -> T) -> &'m mut T {
    if !map.contains_key(key) {
        map.insert(key.to_owned(), new());
    }
    map.get_mut(key).expect("it was just inserted")
}

/// `1 call`, `2 calls`.
fn calls(count: u64) -> String {
    format!("{count} call{}", if count == 1 { "" } else { "s" })
}
