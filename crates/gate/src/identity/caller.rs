//! Who is calling, and what that lets them do.

use std::sync::Arc;

use doorward_ledger::{Event, Hash};
use doorward_policy::{Code, Layer, Objection, Person};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::keys::Key;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::oidc::{NOT_FOR_AGENTS, Verified};
use crate::{
    ActivePolicy, Error, Gate, Login, PersonToken, Result, RunState, is_person_token, runs,
};

const RUN_TOKEN_PREFIX: &str = "dwr_";

/// Callers by the hash of their token. A cached caller's key may have been revoked since.
pub(crate) type Cache = quick_cache::sync::Cache<Hash, Arc<Caller>>;

pub(crate) fn cache() -> Cache {
    Cache::new(10_000)
}

/// Someone whose credential the gate has checked. It is serialised only into a sealed session.
#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    person: Person,
    standing: Standing,
    /// The key behind the credential: for a run token, the one that opened the run.
    key: Option<Slot<Key>>,
    /// Present where it is the identity provider that names the person.
    login: Option<Arc<Login>>,
    /// The person's token, if it came with this request.
    #[serde(skip)]
    token: Option<Arc<PersonToken>>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Standing {
    /// A person, by their own key, a token for the API or a sign-in to the console.
    Person,
    /// The user of this machine, who holds the data folder and so everything.
    Operator,
    /// An agent key or a token for agents, which opens runs for its person as these agents.
    Agents(Vec<String>),
    /// A run token.
    Run { id: Uuid, agent: Option<String> },
}

impl Caller {
    /// The local user `name`, acting through the data folder rather than a key.
    pub fn operator(name: &str) -> Self {
        let person = Person { name: name.to_lowercase(), groups: Vec::new(), admin: true };
        Self { person, standing: Standing::Operator, key: None, login: None, token: None }
    }

    fn of_key(key: Key) -> Self {
        let slot = Key::slot(&key.id);
        let standing =
            if key.agents.is_empty() { Standing::Person } else { Standing::Agents(key.agents) };
        Self { person: key.person, standing, key: Some(slot), login: None, token: None }
    }

    fn of_token(verified: &Verified) -> Self {
        Self {
            person: verified.person.clone(),
            standing: verified.agents.clone().map_or(Standing::Person, Standing::Agents),
            key: None,
            login: Some(verified.login.clone()),
            token: Some(verified.token.clone()),
        }
    }

    pub(crate) fn signed_in(person: Person, login: Arc<Login>) -> Self {
        Self { person, standing: Standing::Person, key: None, login: Some(login), token: None }
    }

    /// An agent key that presents a person's token keeps its agents, and takes on that person.
    pub(crate) fn presenting(&self, verified: &Verified) -> Result<Self> {
        if !matches!((&self.standing, &self.login), (Standing::Agents(_), None)) {
            return Err(Error::forbidden("only an agent key may present a person's token"));
        }
        Ok(Self {
            standing: self.standing.clone(),
            key: self.key.clone(),
            ..Self::of_token(verified)
        })
    }

    pub(crate) fn token(&self) -> Option<&Arc<PersonToken>> {
        self.token.as_ref()
    }

    /// Fails if the caller rests on a sign-in that has ended, or that `active` does not accept.
    pub(crate) fn require_trusted(&self, active: &ActivePolicy) -> Result<()> {
        self.login.iter().try_for_each(|login| login.require_trusted(&self.person, active))
    }

    /// Fails for a token that can approve: the doors' clients are agents.
    pub(crate) fn require_fit_for_agents(&self) -> Result<()> {
        match (&self.standing, &self.login) {
            (Standing::Person, Some(_)) => Err(Error::BadToken(NOT_FOR_AGENTS)),
            _ => Ok(()),
        }
    }

    /// What a new run rests on. It outlasts a token that is shown now, but a child of a run
    /// token gains no time.
    pub(crate) fn login_for_run(&self, active: &ActivePolicy) -> Option<Arc<Login>> {
        match (&self.login, &self.token, &active.policy.settings().oidc) {
            (Some(login), Some(_), Some(oidc)) => {
                let ends = runs::later(chrono::Utc::now(), oidc.max_session);
                Some(Arc::new(Login { ends, ..Login::clone(login) }))
            }
            _ => self.login.clone(),
        }
    }

    /// The same for callers that may share a run. A person's next token gives the same, unless
    /// their groups have changed.
    pub(crate) fn holder(&self) -> String {
        let Some(login) = &self.login else {
            return format!("{}/{}", self.identity(), self.person.name);
        };
        let parts = serde_json::json!([self.key_id(), login.holder(), self.person]).to_string();
        format!("oidc/{}", hex::encode(Hash::of(&[parts.as_bytes()]).0))
    }

    /// The person on whose behalf the caller acts.
    pub fn person(&self) -> &Person {
        &self.person
    }

    /// The caller's person, if that is who is calling rather than one of their agents.
    pub fn require_person(&self) -> Result<&Person> {
        match self.standing {
            Standing::Person | Standing::Operator => Ok(&self.person),
            _ => Err(Error::forbidden(match self.token {
                Some(_) => "this needs the person: a token that agents hold is not enough",
                None => "this needs a person's key, not an agent key or a run token",
            })),
        }
    }

    pub fn require_admin(&self) -> Result<()> {
        self.require_person()?
            .admin
            .then_some(())
            .ok_or_else(|| Error::forbidden("this needs an administrator's key"))
    }

    /// The run, if the caller holds a run token.
    pub fn run(&self) -> Option<Uuid> {
        match self.standing {
            Standing::Run { id, .. } => Some(id),
            _ => None,
        }
    }

    pub(crate) fn key_slot(&self) -> Option<Slot<Key>> {
        self.key.clone()
    }

    /// The id of the key behind the credential.
    pub fn key_id(&self) -> Option<&str> {
        self.key.as_ref().map(Key::id_in)
    }

    /// Whether the caller may make calls in a run: by its token, or by the credential that opened it.
    pub(crate) fn acts_in(&self, run: &RunState) -> bool {
        match self.standing {
            Standing::Run { id, .. } => id == run.id,
            _ => {
                self.key_id() == run.key.as_deref()
                    && self.person.name == run.person.name
                    && self.login.as_deref().map(Login::holder)
                        == run.login.as_deref().map(Login::holder)
            }
        }
    }

    /// The agent, if the credential covers exactly one.
    pub fn only_agent(&self) -> Option<&str> {
        match &self.standing {
            Standing::Agents(agents) if agents.len() == 1 => Some(&agents[0]),
            Standing::Run { agent, .. } => agent.as_deref(),
            _ => None,
        }
    }

    /// Objects unless the credential covers `agent`.
    pub fn speaks_for(&self, agent: &str) -> Result<(), Objection> {
        let allowed = match &self.standing {
            Standing::Person | Standing::Operator => return Ok(()),
            Standing::Agents(agents) => agents.as_slice(),
            Standing::Run { agent, .. } => agent.as_slice(),
        };
        if allowed.iter().any(|allowed| allowed == agent) {
            return Ok(());
        }
        let reason =
            format!("This key cannot act as `{agent}`. It acts as: {}.", allowed.join(", "));
        Err(Objection::deny(Layer::Identity, Code::AgentNotOnKey, reason))
    }

    /// The same credential, with no more authority than a key for `agent` alone would have.
    pub fn as_agent(&self, agent: &str) -> Result<Self> {
        self.speaks_for(agent).map_err(Error::Refused)?;
        Ok(match self.standing {
            Standing::Run { .. } => self.clone(),
            _ => Self { standing: Standing::Agents(vec![agent.to_owned()]), ..self.clone() },
        })
    }

    /// How the person was identified, for an event's `identity`.
    pub(crate) fn identity(&self) -> String {
        let key = self.key_id().map(|id| format!("key:{id}"));
        let Some(Login { issuer, subject, .. }) = self.login.as_deref() else {
            return key.unwrap_or_else(|| "os-user".to_owned());
        };
        let through = key.map(|key| format!(" through {key}")).unwrap_or_default();
        format!("oidc:{issuer}#{subject}{through}")
    }

    /// Names the caller on an event outside any run.
    pub(crate) fn sign(&self, event: Event) -> Event {
        Event { person: Some(self.person.name.as_str().into()), ..event }
            .with("identity", self.identity())
    }
}

/// Every step claims that its caller's key is live, in the transaction that records it.
pub(crate) fn require_live(transaction: &mut Transaction, key: Option<&Slot<Key>>) -> Result<()> {
    match key {
        Some(slot) if transaction.get(slot)?.is_none_or(|key| key.revoked.is_some()) => {
            Err(Error::Unauthenticated)
        }
        _ => Ok(()),
    }
}

impl Gate {
    /// The caller behind a key, a run token or a person's token, as of now.
    pub async fn authenticate(&self, token: &str) -> Result<Arc<Caller>> {
        if is_person_token(token) {
            // Another node may have applied a policy under which it reads differently.
            self.active_policy().await?;
        }
        let caller = self.recognise(token).await?;
        self.confirm_live(&caller).await?;
        Ok(caller)
    }

    /// Fails if the key behind the caller has been revoked, or their sign-in no longer counts.
    pub(crate) async fn confirm_live(&self, caller: &Caller) -> Result<()> {
        if caller.login.is_some() {
            caller.require_trusted(&*self.active_policy().await?)?;
        }
        let key = caller.key_slot();
        let live = self.read(move |connection| {
            key.map_or(Ok(true), |slot| {
                Ok(slot.read(connection)?.is_some_and(|key| key.revoked.is_none()))
            })
        });
        if live.await? { Ok(()) } else { Err(Error::Unauthenticated) }
    }

    /// As [`Self::authenticate`], but the key may have been revoked. Only for opening and closing
    /// runs, checks and results: those steps test the key themselves, and so save a read.
    pub async fn recognise(&self, token: &str) -> Result<Arc<Caller>> {
        if is_person_token(token) {
            let verified = Box::pin(self.verify_token(token)).await?;
            if verified.agents.as_ref().is_some_and(Vec::is_empty) {
                return Err(Error::BadToken(
                    "under this policy it counts only beside an agent key",
                ));
            }
            return Ok(Arc::new(Caller::of_token(&verified)));
        }
        let caller = self.look_up(token).await?;
        // A refusal must not rest on a policy that is out of date.
        if caller.login.is_some() && caller.require_trusted(&*self.known_policy().await?).is_err() {
            caller.require_trusted(&*self.active_policy().await?)?;
        }
        Ok(caller)
    }

    async fn look_up(&self, token: &str) -> Result<Arc<Caller>> {
        let hash = Hash::of(&[token.as_bytes()]);
        if let Some(caller) = self.callers.get(&hash) {
            return Ok(caller);
        }
        let caller = Arc::new(match token.strip_prefix(RUN_TOKEN_PREFIX) {
            Some(digits) => {
                let id = digits.get(..32).and_then(|id| Uuid::try_parse(id).ok());
                // Comparing hashes keeps the time from telling how much of a guess was right.
                let id = id.filter(|&id| Hash::of(&[self.run_token(id).as_bytes()]) == hash);
                let run = self
                    .load_run(id.ok_or(Error::Unauthenticated)?)
                    .await?
                    .ok_or(Error::Unauthenticated)?;
                run.caller()
            }
            None => Caller::of_key(self.read(move |connection| Key::find(connection, hash)).await?),
        });
        self.callers.insert(hash, caller.clone());
        Ok(caller)
    }

    /// Whether the caller reads everything: an administrator, or a member of an auditors' group.
    pub async fn is_auditor(&self, caller: &Caller) -> Result<bool> {
        match caller.require_person() {
            Err(_) => Ok(false),
            Ok(person) if person.admin => Ok(true),
            Ok(person) => {
                let active = self.active_policy().await?;
                Ok(active
                    .policy
                    .settings()
                    .auditors
                    .iter()
                    .any(|group| person.groups.contains(group)))
            }
        }
    }

    pub async fn require_auditor(&self, caller: &Caller) -> Result<()> {
        let refusal = || Error::forbidden("this needs the key of an administrator or an auditor");
        self.is_auditor(caller).await?.then_some(()).ok_or_else(refusal)
    }

    /// Derived rather than stored, so the database holds nothing that opens a run.
    pub(crate) fn run_token(&self, run: Uuid) -> String {
        let tag = self.keyring.tag("run token", &[run.as_bytes()]);
        format!("{RUN_TOKEN_PREFIX}{}{}", run.simple(), hex::encode(&tag[..16]))
    }
}

impl crate::Run {
    /// The holder of this run's token.
    pub fn caller(&self) -> Caller {
        let RunState { id, person, agent, key, login, .. } = self.opening.clone();
        Caller {
            person,
            standing: Standing::Run { id, agent },
            key: key.as_deref().map(Key::slot),
            login,
            token: None,
        }
    }
}
