//! The active policy. It lives in the database, so all nodes agree on it.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_content::Redactor;
use doorward_ledger::{Event, EventType, SmolStr};
use doorward_policy::{Narrowing, Policy, Secret, Sources};
use doorward_store::{Connection, Order};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::database::state::{self, Slot};
use crate::database::transaction::{Attachment, Transaction};
use crate::{Caller, Conflict, Error, Gate, Reader, Record, Result};

const HISTORY: &str = "policy/";

/// A compiled policy, with the redactor that goes with it on this node.
pub struct ActivePolicy {
    pub policy: Policy,
    pub redactor: Arc<Redactor>,
}

impl ActivePolicy {
    fn new(policy: Policy) -> Result<Self> {
        // A secret that this node cannot read is not one that it can leak.
        let held: Vec<String> =
            policy.secrets().filter_map(|secret| resolve(secret).ok()).collect();
        let held: Vec<&str> =
            held.iter().map(String::as_str).filter(|it| !is_placeholder(it)).collect();
        let redactor = Redactor::new(policy.redact_patterns(), &held);
        let redactor =
            redactor.map_err(|error| Error::Invalid(format!("the `redact` patterns: {error}")))?;
        Ok(Self { policy, redactor: Arc::new(redactor) })
    }

    /// `value` with its secrets masked, if it has any.
    pub(crate) fn masked(&self, value: &Value) -> Option<Value> {
        self.redactor.finds_in_json(value).then(|| {
            let mut masked = value.clone();
            self.redactor.mask_json(&mut masked);
            masked
        })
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
        Ok(transaction
            .get(&Version::active())?
            .is_some_and(|version| version.hash == self.policy.hash()))
    }
}

/// A stand-in such as `x`, `none` or `ollama`, for a service that checks no key. It guards nothing,
/// and masking it would spoil ordinary text.
fn is_placeholder(secret: &str) -> bool {
    secret.len() < 5 || secret.len() < 8 && secret.bytes().all(|byte| byte.is_ascii_alphabetic())
}

static LATEST_REDACTOR: RwLock<Option<Arc<Redactor>>> = RwLock::new(None);

/// For logs: the redactor of the policy that this process took up last or, before any, the built-ins.
pub fn latest_redactor() -> Arc<Redactor> {
    let built_in = || Arc::new(Redactor::new(&[], &[]).expect("the built-in patterns are valid"));
    LATEST_REDACTOR.write().get_or_insert_with(built_in).clone()
}

/// Fails if this process cannot read a secret that `policy` names.
pub fn require_secrets(policy: &Policy) -> Result<()> {
    policy.secrets().try_for_each(|secret| resolve(secret).map(drop))
}

/// The value of a secret that the policy names.
pub fn resolve(secret: &Secret) -> Result<String> {
    let lacking = |place: &str, why: &dyn std::fmt::Display| {
        Error::Invalid(format!("the policy needs a secret from {place}: {why}"))
    };
    let (value, place) = match secret {
        Secret::Plain(text) => return Ok(text.clone()),
        Secret::Env(name) => (
            Ok(std::env::var(name).unwrap_or_default()),
            format!("the environment variable {name}"),
        ),
        Secret::File(path) => (crate::installation::read_text(path), format!("the file {path}")),
    };
    match value.map_err(|error| lacking(&place, &error))?.trim() {
        "" => Err(lacking(&place, &"it is absent or empty")),
        value => Ok(value.to_owned()),
    }
}

/// One application of a policy.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Version {
    pub hash: String,
    /// The event that holds its text.
    pub seq: u64,
    pub applied: DateTime<Utc>,
    pub by: String,
    /// The `POLICY_*` variables in force.
    #[serde(default, skip_serializing_if = "Narrowing::is_empty")]
    #[schemars(with = "serde_json::Map<String, Value>")]
    pub environment: Narrowing,
}

impl Version {
    pub(crate) fn active() -> Slot<Self> {
        static SLOT: std::sync::LazyLock<Slot<Version>> =
            std::sync::LazyLock::new(|| Slot::new("policy"));
        SLOT.clone()
    }

    /// Every version, newest first.
    pub(crate) fn history(connection: &mut dyn Connection, limit: u32) -> Result<Vec<Self>> {
        state::scan(connection, HISTORY, Order::Descending, limit)?
            .iter()
            .map(state::decode)
            .collect()
    }
}

impl Gate {
    /// Makes `policy` the active one on every node. Applying the active policy again does nothing.
    /// The `POLICY_*` variables with which a server last started stay in force.
    pub async fn apply_policy(&self, caller: &Caller, policy: Policy) -> Result<Version> {
        self.apply_narrowed(caller, policy, None).await
    }

    /// As [`Self::apply_policy`], but `narrowing`, if given, replaces the one in force.
    pub async fn apply_narrowed(
        &self,
        caller: &Caller,
        policy: Policy,
        narrowing: Option<Narrowing>,
    ) -> Result<Version> {
        caller.require_admin()?;
        let is_carried_over = narrowing.is_none();
        let environment = match narrowing {
            Some(narrowing) => narrowing,
            None => {
                let active = self.read(|connection| Version::active().read(connection)).await?;
                active.map(|version| version.environment).unwrap_or_default()
            }
        };
        let policy = policy.narrowed(&environment).map_err(|it| Error::Invalid(it.to_string()))?;
        let active = Arc::new(ActivePolicy::new(policy)?);
        let (hash, text) =
            (active.policy.hash().to_owned(), Attachment::new(active.policy.sources()));
        let event =
            Event { policy: Some(hash.as_str().into()), ..Event::new(EventType::PolicyApplied) };
        let apply = move |transaction: &mut Transaction, event: Event| {
            if let Some(same) =
                transaction.get(&Version::active())?.filter(|version| version.hash == hash)
            {
                return Ok(same.clone());
            }
            let in_force = transaction.get(&Version::active())?.map(|it| &it.environment);
            if is_carried_over && in_force.is_some_and(|in_force| *in_force != environment) {
                let reason = "a server has just started with other POLICY_* variables; apply again";
                return Err(Error::conflict(Conflict::PolicyChanged, reason));
            }
            let by = event.person.as_deref().unwrap_or_default().to_owned();
            let version = Version {
                hash,
                seq: transaction.append(event, Some(text)),
                applied: transaction.now,
                by,
                environment,
            };
            transaction.put(&Slot::new(format!("{HISTORY}{:020}", version.seq)), version.clone());
            transaction.put(&Version::active(), version.clone());
            Ok(version)
        };
        let version = self.administer(caller, event, apply).await?;
        self.take_up(active);
        Ok(version)
    }

    fn take_up(&self, active: Arc<ActivePolicy>) {
        *LATEST_REDACTOR.write() = Some(active.redactor.clone());
        *self.policy.write() = Some(active);
    }

    /// The policy in force now.
    pub async fn active_policy(&self) -> Result<Arc<ActivePolicy>> {
        let known = self.policy.read().clone();
        let active = self
            .audit(move |reader| {
                let version = reader.store.with(|connection| Version::active().read(connection))?;
                let version =
                    version.ok_or(Error::NotFound("policy: none has been applied yet"))?;
                if let Some(known) = known.filter(|known| known.policy.hash() == version.hash) {
                    return Ok(known);
                }
                let policy =
                    Policy::compile(&reader.policy_text(version.seq)?).map_err(|mistakes| {
                        Error::Unavailable(format!("the active policy does not load: {mistakes}"))
                    })?;
                if policy.hash() != version.hash {
                    return Err(doorward_ledger::Damage::at(
                        version.seq,
                        "the policy's text was altered",
                    )
                    .into());
                }
                ActivePolicy::new(policy).map(Arc::new)
            })
            .await?;
        self.take_up(active.clone());
        Ok(active)
    }

    /// The policy as this node last saw it. A step that relies on it must claim that it is active.
    pub async fn known_policy(&self) -> Result<Arc<ActivePolicy>> {
        let known = self.policy.read().clone();
        match known {
            Some(known) => Ok(known),
            None => self.active_policy().await,
        }
    }
}

impl Reader {
    /// The policies that have been applied, newest first. The first is the active one.
    pub fn policy_history(&self, limit: u32) -> Result<Vec<Version>> {
        self.store.with(|connection| Version::history(connection, limit))
    }

    /// The files of the newest policy whose hash starts with `hash` or, without one, of the active policy.
    pub fn policy(&self, hash: Option<&str>) -> Result<Sources> {
        let mut history =
            self.policy_history(if hash.is_some() { u32::MAX } else { 1 })?.into_iter();
        let version = history.find(|version| version.hash.starts_with(hash.unwrap_or_default()));
        self.policy_text(version.ok_or(Error::NotFound("policy"))?.seq)
    }

    /// The files of the policy that the event `seq` applied.
    pub fn policy_text(&self, seq: u64) -> Result<Sources> {
        let record = self.store.with(|connection| Record::read(connection, seq))?;
        let text = record.payload.filter(|_| record.event.r#type == EventType::PolicyApplied);
        text.and_then(|text| text.read()).ok_or(Error::NotFound("policy"))
    }
}
