//! Who is calling, and what that lets them do.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_ledger::{Event, Hash};
use doorward_policy::{Code, Layer, Objection, Person};
use doorward_policy::{Policy, team_in};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::key::{self, Key, KeyStatus};
use super::login::{NOT_FOR_AGENTS, VerifiedToken};
use crate::changes::holders::Holders;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::runs::brief::RunReach;
use crate::{
    ActivePolicy, Clock, Error, Keyring, Login, Party, PersonToken, Result, RunState, later,
};

/// Someone whose credential the gate has checked. It is serialised only into a sealed session.
#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    person: Person,
    authority: Authority,
    /// The key behind the credential: for a run token, the one that opened the run.
    key: Option<Slot<Key>>,
    /// Present where it is the identity provider that names the person.
    login: Option<Arc<Login>>,
    /// The person's token, if it came with this request.
    #[serde(skip)]
    token: Option<Arc<PersonToken>>,
    /// As on the key.
    #[serde(default)]
    handled_by: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Authority {
    /// A person, by their own key, a token for the API or a sign-in to the console.
    Person,
    /// The user of this machine, who holds the data folder and so everything.
    Operator,
    /// An agent key or a token for agents, which opens runs for its person as these agents.
    Agents(Vec<String>),
    /// A run token, which acts as these agents or, without a list, as any.
    Run { reach: RunReach, agents: Option<Vec<String>> },
}

impl Caller {
    /// The local user `name`, acting through the data folder rather than a key.
    pub fn operator(name: &str) -> Self {
        let person = Person { name: name.to_lowercase(), groups: Vec::new(), admin: true };
        Self::new(person, Authority::Operator)
    }

    fn new(person: Person, authority: Authority) -> Self {
        Self { person, authority, key: None, login: None, token: None, handled_by: BTreeSet::new() }
    }

    pub(super) fn of_key(key: Key) -> Self {
        let slot = Key::slot(&key.id);
        let authority =
            if key.agents.is_empty() { Authority::Person } else { Authority::Agents(key.agents) };
        let login = key.terminal.and_then(|terminal| terminal.login);
        Self {
            key: Some(slot),
            login,
            handled_by: key.handled_by,
            ..Self::new(key.person, authority)
        }
    }

    /// The holder of a person's token.
    pub fn of_token(verified: &VerifiedToken) -> Self {
        let authority = verified.agents.clone().map_or(Authority::Person, Authority::Agents);
        Self {
            login: Some(verified.login.clone()),
            token: Some(verified.token.clone()),
            ..Self::new(verified.person.clone(), authority)
        }
    }

    pub fn signed_in(person: Person, login: Arc<Login>) -> Self {
        Self { login: Some(login), ..Self::new(person, Authority::Person) }
    }

    /// An agent key that presents a person's token keeps its agents, and takes on that person.
    pub fn presenting(&self, verified: &VerifiedToken) -> Result<Self> {
        if verified.agents.is_none() {
            return Err(Error::BadToken(NOT_FOR_AGENTS));
        }
        if !matches!((&self.authority, &self.login), (Authority::Agents(_), None)) {
            return Err(Error::forbidden("only an agent key may present a person's token"));
        }
        Ok(Self {
            authority: self.authority.clone(),
            key: self.key.clone(),
            ..Self::of_token(verified)
        })
    }

    pub(crate) fn token(&self) -> Option<&Arc<PersonToken>> {
        self.token.as_ref()
    }

    /// Fails if the caller rests on a sign-in that has ended, or that `active` does not accept.
    pub(crate) fn require_trusted(&self, active: &ActivePolicy, clock: &Clock) -> Result<()> {
        self.login
            .iter()
            .try_for_each(|login| login.require_trusted(&self.person, active, clock.now()))
    }

    /// Fails for a token that can approve: the doors' clients are agents.
    pub(crate) fn require_fit_for_agents(&self) -> Result<()> {
        match (&self.authority, &self.login) {
            (Authority::Person, Some(_)) if self.key.is_none() => {
                Err(Error::BadToken(NOT_FOR_AGENTS))
            }
            _ => Ok(()),
        }
    }

    /// What a new run rests on. It outlasts a token that is shown now, but a child of a run
    /// token gains no time.
    pub(crate) fn login_for_run(
        &self,
        active: &ActivePolicy,
        now: DateTime<Utc>,
    ) -> Option<Arc<Login>> {
        match (&self.login, &self.token, &active.policy.settings().oidc) {
            (Some(login), Some(_), Some(oidc)) => {
                let ends = later(now, oidc.max_session);
                Some(Arc::new(Login { ends, ..Login::clone(login) }))
            }
            _ => self.login.clone(),
        }
    }

    /// Whether the person is known only as a user of this machine, who cannot sign in to the console.
    pub fn is_os_user(&self) -> bool {
        self.key.is_none() && self.login.is_none()
    }

    /// Whether the identity provider, rather than a key, names the person.
    pub(crate) fn has_login(&self) -> bool {
        self.login.is_some()
    }

    pub(super) fn login(&self) -> Option<&Arc<Login>> {
        self.login.as_ref()
    }

    /// Everyone who could be making this request: its person, also as the identity provider knows
    /// them, and whoever has handled the key.
    pub(crate) fn holders(&self) -> Holders {
        let account = self.login.iter().map(|it| format!("oidc:{}#{}", it.issuer, it.subject));
        self.handled_by.iter().cloned().chain([self.person.name.clone()]).chain(account).collect()
    }

    /// A tag on `text` that only this installation can make, and that differs for each caller.
    pub fn tag(&self, keyring: &Keyring, text: &str) -> String {
        let (holder, run) = (self.holder(), self.run().unwrap_or_default());
        keyring.fingerprint("door", &[holder.as_bytes(), run.as_bytes(), text.as_bytes()])
    }

    /// The same for callers that may share a run. A person's next token gives the same, unless
    /// their groups have changed.
    pub(crate) fn holder(&self) -> String {
        let Some(login) = &self.login else {
            return format!("{}/{}", self.identity(), self.person.name);
        };
        let parts = doorward_value::json!([self.key_id(), login.holder(), self.person]).to_string();
        format!("oidc/{}", hex::encode(Hash::of(&[parts.as_bytes()]).0))
    }

    /// Whose share the caller uses. A key has one for each person, however many runs it opens, and
    /// a person's agents never use the person's own.
    pub fn party(&self) -> Party {
        let name = (self.key_id(), &self.person.name);
        match self.authority {
            Authority::Person | Authority::Operator => Party::person(name),
            Authority::Agents(_) | Authority::Run { .. } => Party::agent(name),
        }
    }

    /// The person on whose behalf the caller acts.
    pub fn person(&self) -> &Person {
        &self.person
    }

    /// The caller's person, if that is who is calling rather than one of their agents.
    pub fn require_person(&self) -> Result<&Person> {
        match self.authority {
            Authority::Person | Authority::Operator => Ok(&self.person),
            _ => Err(Error::forbidden(match self.token {
                Some(_) => "this needs the person: a token that agents hold is not enough",
                None => "this needs a person's key, not an agent key or a run token",
            })),
        }
    }

    /// Whether the caller holds the data folder, rather than a credential.
    pub(crate) fn is_operator(&self) -> bool {
        matches!(self.authority, Authority::Operator)
    }

    pub fn require_admin(&self) -> Result<()> {
        self.require_person()?
            .admin
            .then_some(())
            .ok_or_else(|| Error::forbidden("this needs an administrator's key"))
    }

    /// The run, if the caller holds a run token.
    pub fn run(&self) -> Option<Uuid> {
        self.reach().map(|reach| reach.run)
    }

    /// What confines a run token. A key opens runs with any brief, so it has no such bound.
    pub(crate) fn reach(&self) -> Option<&RunReach> {
        match &self.authority {
            Authority::Run { reach, .. } => Some(reach),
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
        match self.run() {
            Some(id) => id == run.id,
            None => {
                self.key_id() == run.key.as_deref()
                    && self.person.name == run.person.name
                    && self.login.as_deref().map(Login::holder)
                        == run.login.as_deref().map(Login::holder)
            }
        }
    }

    /// The agents that the credential covers, unless it covers all.
    pub(crate) fn agents(&self) -> Option<&[String]> {
        match &self.authority {
            Authority::Person | Authority::Operator => None,
            Authority::Agents(agents) => Some(agents),
            Authority::Run { agents, .. } => agents.as_deref(),
        }
    }

    /// The agent, if the credential covers exactly one.
    pub fn only_agent(&self) -> Option<&str> {
        self.agents().filter(|agents| agents.len() == 1).map(|agents| &*agents[0])
    }

    /// The team for which the caller would act: that of `agent` or, with none named, that of all
    /// the credential's agents. It need not exist.
    pub fn team_for<'a>(&'a self, agent: Option<&'a str>) -> Option<&'a str> {
        if let Some(agent) = agent {
            return team_in(agent);
        }
        let mut teams = self.agents()?.iter().map(|agent| team_in(agent));
        teams.next()?.filter(|&first| teams.all(|team| team == Some(first)))
    }

    /// Objects unless the caller may begin work as `agent` under `policy`.
    pub fn may_open(&self, policy: &Policy, agent: &str) -> Result<(), Objection> {
        let is_open = self.agents().is_some() || policy.is_open_to(agent, &self.person);
        if !is_open {
            let reason = format!(
                "The agent `{agent}` is a team's, so a person's own key does not cover it. Ask one of the team's leads for an agent key."
            );
            return Err(Objection::deny(Layer::Identity, Code::AgentNotOnKey, reason));
        }
        self.speaks_for(agent)
    }

    /// Objects unless the credential covers `agent`.
    pub fn speaks_for(&self, agent: &str) -> Result<(), Objection> {
        let Some(allowed) = self.agents() else { return Ok(()) };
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
        let agents = vec![agent.to_owned()];
        let authority = match self.reach().cloned() {
            Some(reach) => Authority::Run { reach, agents: Some(agents) },
            None => Authority::Agents(agents),
        };
        Ok(Self { authority, ..self.clone() })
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
    let now = transaction.now;
    (key::status_of(transaction, key, now)? == KeyStatus::Live)
        .then_some(())
        .ok_or(Error::Unauthenticated)
}

impl crate::Run {
    /// The holder of this run's token.
    pub fn caller(&self) -> Caller {
        let RunState { person, agent, agents, key, login, .. } = self.opening.clone();
        let agents = match agents {
            Some(agents) => Some(agents).filter(|agents| !agents.is_empty()),
            None => Some(agent.into_iter().collect()),
        };
        let authority = Authority::Run { reach: self.reach.clone(), agents };
        Caller { key: key.as_deref().map(Key::slot), login, ..Caller::new(person, authority) }
    }
}
