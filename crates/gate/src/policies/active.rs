//! A policy, ready for use on this node.

use std::sync::Arc;

use doorward_content::{Audience, Redactor};
use doorward_ledger::{Event, SmolStr};
use doorward_policy::{Mistake, Policy, Screening};
use doorward_value::Value;
use indexmap::IndexSet;

use super::secrets::{is_placeholder, resolve};
use super::versions::PolicyVersion;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::{Error, Result};

/// A compiled policy, with the redactor that goes with it on this node.
pub struct ActivePolicy {
    pub policy: Arc<Policy>,
    /// For the ledger and the logs.
    pub redactor: Arc<Redactor>,
    pub for_agent: Redactor,
    /// The secrets that the redactor masks.
    pub(crate) held: Arc<[String]>,
    /// It is this process's alone, and no other takes its place.
    pub(crate) is_own: bool,
    pub(super) team: Option<TeamClaim>,
}

/// What a team's policy rests on.
#[derive(Clone)]
pub(super) struct TeamClaim {
    root: Arc<ActivePolicy>,
    slot: Slot<PolicyVersion>,
    /// Masks the held secrets alone, for a team that has rules on results.
    secrets: Option<Redactor>,
}

impl ActivePolicy {
    /// `handed_out` are values of secrets that their files may no longer have.
    pub(super) fn new(policy: Arc<Policy>, handed_out: &IndexSet<String>) -> Result<Self> {
        // A secret that this node cannot read is not one that it can leak.
        let named = policy.secrets().filter_map(|secret| resolve(secret).ok());
        let held: Arc<[_]> =
            named.filter(|it| !is_placeholder(it)).chain(handed_out.iter().cloned()).collect();
        let redactor =
            Redactor::of(policy.redactions(), &held.iter().map(String::as_str).collect::<Vec<_>>());
        let redactor =
            redactor.map_err(|error| Error::Invalid(format!("the `redact` patterns: {error}")))?;
        let [for_ledger, for_agent] =
            [Audience::Ledger, Audience::Agent].map(|it| redactor.toward(&[it]));
        Ok(Self {
            policy,
            redactor: Arc::new(for_ledger),
            for_agent,
            held,
            is_own: false,
            team: None,
        })
    }

    pub(super) fn masking(&self, handed_out: &IndexSet<String>) -> Result<Self> {
        Ok(Self { is_own: self.is_own, ..Self::new(self.policy.clone(), handed_out)? })
    }

    /// `policy`, which is a team's, beneath this root. It masks no other team's secrets, or a team
    /// could test its guesses at them.
    pub(super) fn with_team(self: &Arc<Self>, policy: Arc<Policy>) -> Result<Self> {
        let own = policy.team_secrets().filter_map(|secret| resolve(secret).ok());
        let held = self.held.iter().cloned().chain(own.filter(|it| !is_placeholder(it))).collect();
        self.with_team_holding(policy, held)
    }

    /// The same team's policy, masking the secrets of a newer `root` too.
    pub(super) fn also_holding(&self, root: &Self) -> Result<Self> {
        let held = self.held.iter().chain(root.held.iter().filter(|it| !self.holds(it)));
        let claim = self.team.as_ref().ok_or(Error::NotFound("team"))?;
        claim.root.with_team_holding(self.policy.clone(), held.cloned().collect())
    }

    fn with_team_holding(
        self: &Arc<Self>,
        policy: Arc<Policy>,
        held: Arc<[String]>,
    ) -> Result<Self> {
        let team = policy.team().ok_or(Error::NotFound("team"))?;
        let unusable = |error| Error::Invalid(format!("the `redact` patterns: {error}"));
        let secrets: Vec<_> = held.iter().map(String::as_str).collect();
        let redactor = match policy.team_redactions() {
            [] if held == self.held => Redactor::clone(&self.redactor),
            own => self.redactor.with_team(own, &secrets).map_err(unusable)?,
        };
        let secrets = (policy.has_team_result_rules() && !held.is_empty())
            .then(|| Redactor::new(&[], &secrets));
        let secrets = secrets.transpose().map_err(unusable)?.map(Redactor::without_built_ins);
        Ok(Self {
            team: Some(TeamClaim {
                root: self.clone(),
                slot: PolicyVersion::of_team(&team.name),
                secrets,
            }),
            redactor: Arc::new(redactor.toward(&[Audience::Ledger])),
            for_agent: redactor.toward(&[Audience::Agent]),
            is_own: self.is_own,
            policy,
            held,
        })
    }

    pub(super) fn is_beneath(&self, root: &Arc<Self>) -> bool {
        self.team.as_ref().is_some_and(|claim| Arc::ptr_eq(&claim.root, root))
    }

    /// Whether this is the policy for the agent with this name, and no other team's or the root's is.
    pub(crate) fn governs(&self, agent: &str) -> bool {
        self.policy.team_of(agent).map(|it| &it.name) == self.policy.team().map(|it| &it.name)
    }

    /// Names the root policy on `event`, and the team with its own.
    pub(crate) fn stamp(&self, event: Event) -> Event {
        Event {
            policy: Some(self.policy.root().hash().into()),
            team: self.policy.team().map(|team| (*team.name).into()),
            team_policy: self.policy.team_hash().map(Into::into),
            ..event
        }
    }

    /// A mistake in the policy, for a reader who is not shown its literals.
    pub(super) fn masked_mistake(&self, it: &Mistake) -> String {
        self.redactor.mask(&format!("{}:{}: {}", it.file, it.line, it.message)).into_owned()
    }

    pub(super) fn holds(&self, secret: &str) -> bool {
        self.held.iter().any(|held| held == secret)
    }

    /// `value` with its secrets masked, if it has any.
    pub(crate) fn masked(&self, value: &Value) -> Option<Value> {
        self.redactor.finds_in_json(value).then(|| {
            let mut masked = value.clone();
            self.redactor.mask_json(&mut masked);
            masked
        })
    }

    /// What the rules say of a result. A rule's message goes on the record, and may hold a literal.
    pub(crate) fn screen(&self, agent: &str, tool: Option<&str>, parts: &[&Value]) -> Screening {
        // Whether a team's rule matched must say nothing of a secret's letters.
        let secrets = self.team.as_ref().and_then(|claim| claim.secrets.as_ref());
        let masked =
            secrets.filter(|it| parts.iter().any(|part| it.finds_in_json(part))).map(|secrets| {
                let mut parts: Vec<Value> = parts.iter().copied().cloned().collect();
                parts.iter_mut().for_each(|part| _ = secrets.mask_json(part));
                parts
            });
        let for_team = masked.as_ref().map(Vec::from_iter);
        let mut screening = self.policy.screen_apart(agent, tool, parts, for_team.as_deref());
        for objection in screening.denial.iter_mut().chain(&mut screening.observed) {
            objection.reason = self.redactor.mask(&objection.reason).into();
        }
        screening
    }

    /// An agent's name for the record. One that the policy defines is on record with its text
    /// anyway, and approvals and results find their agent by it, so only any other is masked.
    pub(crate) fn recorded_agent(&self, agent: &str) -> SmolStr {
        match self.policy.agent(agent) {
            Some(_) => agent.into(),
            None => self.redactor.mask(agent).into(),
        }
    }

    /// The claim that this is still the policy in force.
    pub(crate) fn is_active(&self, transaction: &mut Transaction) -> Result<bool> {
        if let Some(TeamClaim { root, slot, .. }) = &self.team {
            let hash = transaction.get(slot)?.map(|version| &*version.hash);
            return Ok(hash == self.policy.team_hash() && root.is_active(transaction)?);
        }
        let is_it = |version: &PolicyVersion| version.hash == self.policy.hash();
        Ok(self.is_own || transaction.get(&PolicyVersion::active())?.is_none_or(is_it))
    }
}
