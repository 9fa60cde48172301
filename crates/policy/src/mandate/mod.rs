//! Mandates: the contract types, and what a `require_mandate` rule demands of a call.
//!
//! The policy ties a call's arguments to criteria, and compares criteria with evidence. Whoever
//! holds the mandates says whether one exists, whose it is and whether it is still unused.

mod agledger;
mod binding;
mod check;
mod contract;
mod demand;
mod evidence;
mod form;
mod settings;

use std::borrow::Cow;

use serde_json::Value;

pub(crate) use self::agledger::{is_mandate_policy, read_mandate_policy};
pub(crate) use self::binding::WrittenBindings;
pub use self::check::CheckResult;
pub use self::contract::Contract;
pub(crate) use self::contract::{Contracts, WrittenContract};
pub use self::demand::Demand;
pub(crate) use self::demand::MandateTerms;
pub use self::evidence::Mapping;
pub use self::form::{MAX_BYTES, ObjectSchema};
pub use self::settings::MandateSettings;
pub(crate) use self::settings::WrittenMandateSettings;
use crate::name::{Name, Names};
use crate::rule::{Effect, Rule};
use crate::{Kind, Policy};

/// The argument in which a mandate's id travels.
pub const ARGUMENT: &str = "mandateId";

/// A call's arguments without [`ARGUMENT`], and what that held.
pub fn split(kind: Kind, args: &Value) -> (Cow<'_, Value>, Option<&Value>) {
    let Some(presented) = args.get(ARGUMENT).filter(|_| kind == Kind::Tool) else {
        return (Cow::Borrowed(args), None);
    };
    let rest = args.as_object().into_iter().flatten().filter(|(name, _)| *name != ARGUMENT);
    let rest = rest.map(|(name, value)| (name.clone(), value.clone())).collect();
    // Models fill an optional argument with either of these to mean "none".
    (Cow::Owned(Value::Object(rest)), Some(presented).filter(|it| !it.is_null() && *it != ""))
}

impl Policy {
    /// The built-in contract types, and then the policy's own.
    pub fn contracts(&self) -> impl Iterator<Item = &Contract> {
        self.contracts.all().map(|contract| &**contract)
    }

    pub fn contract(&self, name: &str) -> Option<&Contract> {
        self.contracts.get(name).map(|contract| &**contract)
    }

    /// Whether any tool that `agent` is granted can need a mandate.
    pub fn asks_for_mandates(&self, agent: &str) -> bool {
        let mut rules = self.rules.all().iter().filter(|rule| contract_of(rule).is_some());
        self.agent(agent).is_some_and(|agent| rules.any(|rule| rule.concerns(agent)))
    }

    /// Regular expressions for the names of the tools with which `agent` can need a mandate.
    pub fn gated_tools(&self, agent: &crate::Agent) -> Vec<String> {
        let rules = self.rules.all().iter().filter(|rule| contract_of(rule).is_some());
        rules.flat_map(|rule| rule.tools_for(&agent.role)).flat_map(Names::expressions).collect()
    }

    /// The contract types that some calls of `agent` to `tool` need, whatever their arguments.
    pub fn contracts_needed(&self, agent: &str, tool: &str) -> Vec<&str> {
        let Some(agent) = self.agent(agent) else { return Vec::new() };
        let mut name = Name::versioned(tool);
        name.version = name.version.or_else(|| self.tools.get(name.bare)?.version.as_deref());
        let rules =
            self.rules.candidates(name.bare).filter(|rule| rule.names_tool(name, &agent.role));
        let mut needed: Vec<_> = rules.filter_map(contract_of).collect();
        needed.sort_unstable();
        needed.dedup();
        needed
    }
}

fn contract_of(rule: &Rule) -> Option<&str> {
    match &rule.effect {
        Effect::Mandate(terms) => Some(&terms.contract.name),
        _ => None,
    }
}
