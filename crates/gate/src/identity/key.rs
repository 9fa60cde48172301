//! What is stored of a key, and whether it still counts.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_ledger::{Event, Hash};
use doorward_policy::Person;
use doorward_store::{Connection, Order};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::changes::holders::Holders;
use crate::database::state::{self, Slot, State};
use crate::database::transaction::Transaction;
use crate::{Caller, Error, Login, Reader, Result};

const PREFIX: &str = "key/";
const TOKEN_PREFIX: &str = "dwk_";

/// Whether `text` may hold a key or a run token of any installation.
pub fn holds_doorward_key(text: &str) -> bool {
    let is_key = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 32;
    [TOKEN_PREFIX, crate::runs::RUN_TOKEN_PREFIX]
        .iter()
        .any(|it| text.split(it).skip(1).any(is_key))
}

/// What is known of a key.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    /// The start of its hash.
    pub id: String,
    #[schemars(with = "String")]
    hash: Hash,
    #[schemars(with = "doorward_value::Map")]
    pub person: Person,
    /// Empty for a person's own key.
    pub agents: Vec<String>,
    pub created: DateTime<Utc>,
    pub revoked: Option<DateTime<Utc>>,
    pub expires: Option<DateTime<Utc>>,
    /// When it, or a run token or a session that rests on it, was last shown. Up to a minute behind.
    pub last_used: Option<DateTime<Utc>>,
    /// The key that a rotation put in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<String>,
    /// Whoever could have kept a copy: its issuer, and whoever could have used the issuer's key.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub handled_by: BTreeSet<String>,
    /// The team's lead who issued it in another's name. Nobody else has vouched for that name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named_by: Option<String>,
    /// Present if `doorward login` made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminal: Option<TerminalSignIn>,
}

/// How a terminal's person was known in the browser. The terminal's key ends with that.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TerminalSignIn {
    pub key: Option<String>,
    pub login: Option<Arc<Login>>,
}

/// A key that was just made.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewKey {
    pub id: String,
    /// It is never shown again.
    pub key: String,
    pub user: String,
    pub expires: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyStatus {
    Live,
    Expired,
    Revoked,
}

impl Key {
    pub(crate) fn slot(id: &str) -> Slot<Self> {
        Slot::new(format!("{PREFIX}{id}"))
    }

    pub(crate) fn id_in(slot: &Slot<Self>) -> &str {
        &slot.key()[PREFIX.len()..]
    }

    /// The id of a key, given the key itself or its id.
    pub fn id_for(key: &str) -> String {
        match key.starts_with(TOKEN_PREFIX) {
            true => Self::id_of(Hash::of(&[key.as_bytes()])),
            false => key.to_owned(),
        }
    }

    fn id_of(hash: Hash) -> String {
        hex::encode(&hash.0[..8])
    }

    /// A key that `issuer` will be the first to see.
    pub(super) fn generate(
        issuer: &Caller,
        person: Person,
        agents: Vec<String>,
        now: DateTime<Utc>,
        expires: Option<DateTime<Utc>>,
    ) -> (Self, NewKey) {
        let token = format!("{TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()));
        let hash = Hash::of(&[token.as_bytes()]);
        let id = Self::id_of(hash);
        let new = NewKey { id: id.clone(), key: token, user: person.name.clone(), expires };
        let by = issuer.person();
        let key = Self {
            named_by: (!by.admin && by.name != person.name).then(|| by.name.clone()),
            id,
            hash,
            person,
            agents,
            created: now,
            revoked: None,
            expires,
            last_used: None,
            replaced_by: None,
            // Whoever holds the data folder has no need of a copy.
            handled_by: if issuer.is_operator() { BTreeSet::new() } else { issuer.holders() },
            terminal: None,
        };
        (key, new)
    }

    /// Adds to the event of its creation what it may do.
    pub(super) fn describe(&self, event: Event) -> Event {
        event
            .with("key", &self.id)
            .with("for", &self.person)
            .with("agents", &self.agents)
            .with("expires", self.expires)
            .with("namedBy", &self.named_by)
    }

    pub(crate) fn find(
        connection: &mut dyn Connection,
        hash: Hash,
        now: DateTime<Utc>,
    ) -> Result<Self> {
        let key = Self::slot(&Self::id_of(hash)).read(connection)?;
        key.filter(|key| key.hash == hash && key.status(now) == KeyStatus::Live)
            .ok_or(Error::Unauthenticated)
    }

    /// By its own dates. In a list, a terminal's key has taken on those of the key that it rests on.
    pub fn status(&self, now: DateTime<Utc>) -> KeyStatus {
        match (self.revoked, self.expires) {
            (Some(_), _) => KeyStatus::Revoked,
            (None, Some(end)) if end <= now => KeyStatus::Expired,
            _ => KeyStatus::Live,
        }
    }

    /// Everyone who could be using it.
    pub(crate) fn holders(&self) -> Holders {
        Caller::of_key(self.clone()).holders()
    }

    /// Its id or, for a terminal's key, that of the key which it rests on.
    pub(crate) fn lasting_id(&self) -> Option<String> {
        self.terminal.as_ref().map_or(Some(self.id.clone()), |terminal| terminal.key.clone())
    }

    fn parent(&self) -> Option<&str> {
        self.terminal.as_ref()?.key.as_deref()
    }

    /// What it lets its holder be, in a few words.
    pub fn standing(&self) -> String {
        let standing = match (self.person.admin, self.agents.as_slice()) {
            (true, _) => "administrator".to_owned(),
            (_, []) => "person".to_owned(),
            (_, agents) => format!("agent: {}", agents.join(", ")),
        };
        if self.terminal.is_some() { standing + ", by login" } else { standing }
    }
}

/// The earlier of two ends, where `None` is never.
pub(super) fn earlier(a: Option<DateTime<Utc>>, b: Option<DateTime<Utc>>) -> Option<DateTime<Utc>> {
    a.into_iter().chain(b).min()
}

/// The status of a credential that rests on `key`, or on no key.
pub(crate) fn status_of(
    state: &mut (impl State + ?Sized),
    key: Option<&Slot<Key>>,
    now: DateTime<Utc>,
) -> Result<KeyStatus> {
    let Some(slot) = key else { return Ok(KeyStatus::Live) };
    let found =
        state.look(slot, |key| key.map(|key| (key.status(now), key.parent().map(Key::slot))));
    match found? {
        None => Ok(KeyStatus::Revoked),
        Some((KeyStatus::Live, parent)) => status_of(state, parent.as_ref(), now),
        Some((ended, _)) => Ok(ended),
    }
}

/// Expiry is left out: it casts no doubt on what was asked with the key before.
pub(crate) fn is_revoked(
    state: &mut (impl State + ?Sized),
    key: Option<&Slot<Key>>,
) -> Result<bool> {
    Ok(status_of(state, key, DateTime::<Utc>::MIN_UTC)? == KeyStatus::Revoked)
}

/// Every key, oldest first.
pub(crate) fn all(connection: &mut dyn Connection) -> Result<Vec<Key>> {
    let rows = state::scan(connection, PREFIX, Order::Ascending, u32::MAX)?;
    let mut keys: Vec<Key> = rows.iter().map(state::decode).collect::<Result<_>>()?;
    let ends: foldhash::HashMap<_, _> =
        keys.iter().map(|key| (key.id.clone(), (key.revoked, key.expires))).collect();
    for key in &mut keys {
        if let Some(&(revoked, expires)) = key.parent().and_then(|id| ends.get(id)) {
            (key.revoked, key.expires) = (key.revoked.or(revoked), earlier(key.expires, expires));
        }
    }
    keys.sort_by_key(|key| key.created);
    Ok(keys)
}

impl Reader {
    /// Every key, oldest first.
    pub fn keys(&self) -> Result<Vec<Key>> {
        self.store.with(all)
    }
}

/// A terminal's key counts only while the one that signed it in does.
pub(crate) fn leads(transaction: &mut Transaction, key: &str) -> Result<Vec<Arc<str>>> {
    let Some(id) = key.strip_prefix(PREFIX) else { return Ok(Vec::new()) };
    let parent = transaction.get(&Key::slot(id))?.and_then(Key::parent);
    Ok(parent.map(|id| Key::slot(id).into()).into_iter().collect())
}
