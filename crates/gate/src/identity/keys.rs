//! Issuing, listing, rotating and revoking keys, and who may.

use std::sync::Arc;

use doorward_ledger::{Event, EventType};
use doorward_policy::Person;

use super::key::{self, Key, NewKey, earlier};
use super::key_request::{KeyRequest, KeyRotation, expiry};
use crate::changes::Proposal;
use crate::database::Database;
use crate::database::transaction::Transaction;
use crate::{
    Caller, Callers, ChangeDetails, ChangeKind, Conflict, Error, Policies, Result, approvals, name,
};

/// Keeps the keys, for administrators and for teams' leads.
pub struct Keys {
    db: Arc<Database>,
    policies: Arc<Policies>,
    callers: Arc<Callers>,
}

/// Someone who has keys in their care.
enum KeyKeeper<'a> {
    Administrator,
    /// With the teams that they lead.
    Lead(&'a Person, Vec<Arc<str>>),
}

impl KeyKeeper<'_> {
    /// Whether a key for `agents` is theirs to see and to revoke.
    fn keeps(&self, agents: &[String]) -> bool {
        let Self::Lead(_, teams) = self else { return true };
        let is_led = |team: &str| teams.iter().any(|led| **led == *team);
        !agents.is_empty()
            && agents.iter().all(|it| it.split_once('/').is_some_and(|(team, _)| is_led(team)))
    }
}

impl Keys {
    pub(crate) fn new(
        db: &Arc<Database>,
        policies: &Arc<Policies>,
        callers: &Arc<Callers>,
    ) -> Self {
        Self { db: db.clone(), policies: policies.clone(), callers: callers.clone() }
    }

    async fn keeper<'a>(&self, caller: &'a Caller) -> Result<KeyKeeper<'a>> {
        let person = caller.require_person()?;
        if person.admin {
            return Ok(KeyKeeper::Administrator);
        }
        let teams = self.policies.teams_led_by(caller).await?;
        match teams.is_empty() {
            false => Ok(KeyKeeper::Lead(person, teams)),
            true => {
                Err(Error::forbidden("this needs the key of an administrator or a team's lead"))
            }
        }
    }

    /// Whoever is shown a key can act as its person. So a lead gets none that has a group, or the
    /// name of someone who has a key of their own or a standing in the root policy.
    async fn require_may_hold(
        &self,
        keeper: &KeyKeeper<'_>,
        person: &Person,
        agents: &[String],
    ) -> Result<()> {
        let KeyKeeper::Lead(lead, _) = keeper else { return Ok(()) };
        if !keeper.keeps(agents) || !person.groups.is_empty() {
            return Err(Error::forbidden(
                "a lead issues keys only for their own teams' agents, and with no groups",
            ));
        } else if person.name == lead.name {
            return Ok(());
        }
        let (keys, root) = (self.db.read(key::all).await?, self.policies.active().await?);
        let is_theirs = |key: &Key| key.agents.is_empty() && key.person.name == person.name;
        if keys.iter().any(is_theirs) || root.policy.mentions(&person.name) {
            return Err(Error::forbidden(format!(
                "only an administrator issues keys for {}; use your own name, or one for the service",
                person.name
            )));
        }
        Ok(())
    }

    /// Whether any keys are in the caller's care.
    pub async fn is_keeper(&self, caller: &Caller) -> bool {
        self.keeper(caller).await.is_ok()
    }

    /// The key `id`, if it is in the keeper's care.
    async fn kept(&self, keeper: &KeyKeeper<'_>, id: &str) -> Result<Key> {
        name::check("the key's id", id)?;
        let slot = Key::slot(id);
        let key = self.db.read(move |connection| slot.read(connection)).await?;
        key.filter(|key| keeper.keeps(&key.agents)).ok_or(Error::NotFound("key"))
    }

    /// The keys in the caller's care, oldest first.
    pub async fn list(&self, caller: &Caller) -> Result<Vec<Key>> {
        let keeper = self.keeper(caller).await?;
        // A full disk must not hide the key that is to be revoked.
        let _ = self.callers.save_last_uses().await;
        let mut keys = self.db.read(key::all).await?;
        keys.retain(|key| keeper.keeps(&key.agents));
        Ok(keys)
    }

    /// [`Self::issue`], for a key that never expires. Gives its token.
    pub async fn create(
        &self,
        caller: &Caller,
        person: Person,
        agents: Vec<String>,
    ) -> Result<String> {
        let Person { name: user, groups, admin } = person;
        Ok(self.issue(caller, KeyRequest { user, agents, groups, admin, expires: None }).await?.key)
    }

    pub async fn issue(&self, caller: &Caller, request: KeyRequest) -> Result<NewKey> {
        let keeper = self.keeper(caller).await?;
        if request.admin && matches!(keeper, KeyKeeper::Lead(..)) {
            return Err(Error::forbidden("a lead cannot make an administrator"));
        }
        let request = request.checked(self.db.clock.now())?;
        let proposal = Proposal::new(ChangeKind::IssueKey, &request);
        let KeyRequest { user, agents, groups, admin, expires } = request;
        let (person, issuer) = (Person { name: user, groups, admin }, caller.clone());
        self.require_may_hold(&keeper, &person, &agents).await?;
        let lasts =
            expires.as_ref().map_or("never expires".to_owned(), |it| format!("expires: {it}"));
        let summary = format!("Issue a key for {}, which {lasts}.", rights(&person, &agents));
        let details = std::future::ready(Ok(details(caller, &person, summary)));
        let issue = move |transaction: &mut Transaction, event| {
            let (now, expires) = (transaction.now, expiry(expires.as_deref(), transaction.now)?);
            let (key, new) = Key::generate(&issuer, person, agents, now, expires);
            transaction.append(key.describe(event), None);
            transaction.put(&Key::slot(&key.id), key);
            Ok(new)
        };
        self.policies
            .change(caller, proposal, details, Event::new(EventType::KeyCreated), issue)
            .await
    }

    /// Makes a key that may do what the key `id` may, and has that one expire after the overlap.
    pub async fn rotate(&self, caller: &Caller, id: &str, rotation: KeyRotation) -> Result<NewKey> {
        let keeper = self.keeper(caller).await?;
        let old = self.kept(&keeper, &Key::id_for(id)).await?;
        self.require_may_hold(&keeper, &old.person, &old.agents).await?;
        require_replaceable(&old)?;
        let now = self.db.clock.now();
        rotation.overlap_ends(now).and(expiry(rotation.expires.as_deref(), now))?;
        let proposal = Proposal::new(ChangeKind::RotateKey, (&old.id, &rotation));
        let summary = format!(
            "Replace the key {} for {}. {rotation}",
            old.id,
            rights(&old.person, &old.agents)
        );
        let details = std::future::ready(Ok(details(caller, &old.person, summary)));
        let (slot, issuer) = (Key::slot(&old.id), caller.clone());
        let rotate = move |transaction: &mut Transaction, event| {
            let now = transaction.now;
            let mut old = transaction.get(&slot)?.cloned().ok_or(Error::NotFound("key"))?;
            require_replaceable(&old)?;
            let as_long = old.expires.map(|end| now + (end - old.created));
            let expires = expiry(rotation.expires.as_deref(), now)?.or(as_long);
            let (key, new) =
                Key::generate(&issuer, old.person.clone(), old.agents.clone(), now, expires);
            old.expires = earlier(old.expires, Some(rotation.overlap_ends(now)?));
            old.replaced_by = Some(key.id.clone());
            let event =
                key.describe(event).with("replaces", &old.id).with("overlapEnds", old.expires);
            transaction.append(event, None);
            transaction.put(&slot, old);
            transaction.put(&Key::slot(&key.id), key);
            Ok(new)
        };
        self.policies
            .change(caller, proposal, details, Event::new(EventType::KeyCreated), rotate)
            .await
    }

    /// Revokes a key, given its id or the key itself. Whatever rests on it ends too.
    pub async fn revoke(&self, caller: &Caller, key: &str) -> Result<Key> {
        let key = self.kept(&self.keeper(caller).await?, &Key::id_for(key)).await?;
        revoke(&self.db, caller, &key.id).await
    }
}

/// Whose a key is and what it may do, for an approver.
fn rights(Person { name, groups, admin }: &Person, agents: &[String]) -> String {
    let standing = match (admin, agents) {
        (true, _) => "an administrator".to_owned(),
        (_, []) => "a person".to_owned(),
        _ => format!("the agents {}", doorward_value::json!(agents)),
    };
    match groups.is_empty() {
        true => format!("{name}, as {standing}, in no group"),
        false => format!("{name}, as {standing}, in the groups {}", doorward_value::json!(groups)),
    }
}

fn details(asker: &Caller, holder: &Person, summary: String) -> ChangeDetails {
    let (asker, holder) = (&asker.person().name, &holder.name);
    let note = (asker != holder)
        .then(|| format!("{asker} will be shown the key, and could act as {holder} with it."));
    ChangeDetails { notes: Vec::from_iter(note), ..ChangeDetails::saying(summary) }
}

fn require_replaceable(key: &Key) -> Result<()> {
    let reason = match (&key.revoked, &key.replaced_by, &key.terminal) {
        (Some(_), ..) => "the key is revoked; issue a new one".to_owned(),
        (_, Some(next), _) => format!("the key has been replaced by {next}; rotate that one"),
        (.., Some(_)) => {
            "the key is a terminal's; its person runs `doorward login` again".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Error::conflict(Conflict::KeyNotReplaceable, reason))
}

/// For a caller who is known to have the right.
pub(super) async fn revoke(db: &Database, caller: &Caller, id: &str) -> Result<Key> {
    let slot = Key::slot(id);
    let revoke = move |transaction: &mut Transaction, event: Event| {
        let mut key = transaction.get(&slot)?.cloned().ok_or(Error::NotFound("key"))?;
        if key.revoked.is_none() {
            key.revoked = Some(transaction.now);
            let forgotten = transaction.due(&slot)?;
            transaction.append(event.with("key", &key.id).with("for", &key.person), None);
            transaction.put_until(&slot, key.clone(), forgotten);
        }
        Ok(key)
    };
    let key = db.act(caller, Event::new(EventType::KeyRevoked), revoke).await?;
    approvals::withdraw_halted(db).await;
    Ok(key)
}
