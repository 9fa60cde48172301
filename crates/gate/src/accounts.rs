//! People's own accounts at services. Their tokens are sealed in the state, so all nodes share them.

pub(crate) mod account;
mod attempts;
pub(crate) mod view;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_ledger::{Event, EventType};
use doorward_policy::{Service, team_in};
use doorward_store::{Connection, Order};

use self::account::{Account, address_of};
use crate::database::Database;
use crate::database::state::{self, Slot};
use crate::database::transaction::Transaction;
use crate::{Caller, Error, Policies, Result, Sealed};

const PREFIX: &str = "account/";

/// Keeps the accounts that people have connected.
pub struct Accounts {
    db: Arc<Database>,
    policies: Arc<Policies>,
}

impl Accounts {
    pub(crate) fn new(db: &Arc<Database>, policies: &Arc<Policies>) -> Self {
        Self { db: db.clone(), policies: policies.clone() }
    }

    /// Whose accounts a request is about: the caller's own or, for an administrator, `user`'s.
    pub fn owner(caller: &Caller, user: Option<&str>) -> Result<String> {
        let own = &caller.require_person()?.name;
        match user.map(|user| user.trim().to_lowercase()).filter(|user| user != own) {
            Some(other) => {
                caller.require_admin()?;
                crate::name::check("the user", &other).map(|()| other)
            }
            None => Ok(own.clone()),
        }
    }

    /// Whether `caller` may use the accounts of its person. A lead can put any name on a key, so
    /// that name does not show whose key it is.
    pub async fn are_open_to(&self, caller: &Caller) -> Result<bool> {
        let Some(slot) = caller.key_slot().filter(|_| !caller.has_login()) else { return Ok(true) };
        let key = self.db.read(move |connection| slot.read(connection)).await?;
        Ok(key.is_some_and(|key| key.named_by.is_none()))
    }

    /// The account that `person` has connected to `service`, as the policy describes that now.
    pub async fn get(&self, person: &str, service: &Service) -> Result<Option<Account>> {
        let (slot, terms) = (self.slot(person, &service.name), self.terms(service)?);
        let place = slot.key().clone();
        let sealed = self.db.read(move |connection| slot.read(connection)).await?;
        let account = sealed.map(|it| self.db.keyring.unseal::<Account>(&place, &it));
        Ok(account.transpose()?.filter(|account| account.terms == terms))
    }

    /// All of a person's accounts, also those that no policy has a use for.
    pub async fn of(&self, person: &str) -> Result<Vec<Account>> {
        let prefix = self.prefix(person);
        let rows = self.db.read(move |it| state::scan(it, &prefix, Order::Ascending, u32::MAX));
        let rows = rows.await?;
        rows.iter().map(|row| self.db.keyring.unseal(&row.key, &state::decode(row)?)).collect()
    }

    /// An account that has no tokens yet, and is not kept.
    pub fn draft(&self, person: String, service: &Service) -> Result<Account> {
        Ok(Account {
            id: self.db.clock.new_id(),
            person,
            service: service.name.clone(),
            address: address_of(service)?,
            terms: self.terms(service)?,
            ..Account::default()
        })
    }

    /// Keeps `account`, in place of any that its person had at that service.
    pub async fn connect(&self, caller: &Caller, mut account: Account) -> Result<()> {
        let slot = self.slot(&Self::owner(caller, Some(&account.person))?, &account.service);
        let keep = move |transaction: &mut Transaction, event: Event| {
            account.since = transaction.now;
            let event = event.with("issuer", &account.issuer).with("scope", &account.scope);
            transaction.append(describe(event, &account), None);
            save(transaction, &slot, &account);
            Ok(())
        };
        self.db.act(caller, Event::new(EventType::AccountConnected), keep).await
    }

    /// Forgets an account, and gives it so that its tokens can be revoked.
    pub async fn disconnect(
        &self,
        caller: &Caller,
        user: Option<&str>,
        service: &str,
    ) -> Result<Account> {
        let slot = self.slot(&Self::owner(caller, user)?, service);
        let forget = move |transaction: &mut Transaction, event| {
            let account = load(transaction, &slot)?.ok_or(Error::NotFound("connection"))?;
            transaction.append(describe(event, &account), None);
            transaction.remove(&slot);
            Ok(account)
        };
        self.db.act(caller, Event::new(EventType::AccountDisconnected), forget).await
    }

    /// Forgets an account whose tokens are of no more use, unless it has got others meanwhile.
    pub async fn end(&self, account: &Account, reason: &'static str) -> Result<()> {
        let (slot, version) = (self.slot(&account.person, &account.service), account.version());
        let forget = move |transaction: &mut Transaction| {
            if let Some(account) = load(transaction, &slot)?.filter(|it| it.version() == version) {
                let person = Some(account.person.as_str().into());
                let event = Event { person, ..Event::new(EventType::AccountDisconnected) };
                transaction.append(describe(event.with("reason", reason), &account), None);
                transaction.remove(&slot);
            }
            Ok(())
        };
        self.db.sequencer.control(forget).await
    }

    /// Runs `change` on `account` as it is now, under the log's lock and by its time. `None` if it has
    /// been disconnected or replaced.
    pub async fn change<T: Send + 'static>(
        &self,
        account: &Account,
        change: impl FnOnce(&mut Account, DateTime<Utc>) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let (slot, id) = (self.slot(&account.person, &account.service), account.id);
        let step = move |transaction: &mut Transaction| {
            let Some(before) = load(transaction, &slot)?.filter(|it| it.id == id) else {
                return Ok(None);
            };
            let mut account = before.clone();
            let outcome = change(&mut account, transaction.now);
            if account != before {
                save(transaction, &slot, &account);
            }
            Ok(Some(outcome))
        };
        self.db.sequencer.control(step).await
    }

    fn prefix(&self, person: &str) -> String {
        format!("{PREFIX}{}/", self.db.keyring.fingerprint("account", &[person.as_bytes()]))
    }

    fn slot(&self, person: &str, service: &str) -> Slot<Sealed> {
        Slot::new(
            self.prefix(person) + &self.db.keyring.fingerprint("service", &[service.as_bytes()]),
        )
    }

    /// What a person agrees to by connecting. A token must not follow a name to another address.
    fn terms(&self, service: &Service) -> Result<String> {
        let Service { client, scope, issuer, resource, .. } = service;
        let (url, client) = (account::url_of(service)?, client.as_ref().map(|it| &it.id));
        let terms = doorward_value::json!([url, client, scope, issuer, resource]).to_string();
        Ok(self.db.keyring.fingerprint("terms", &[terms.as_bytes()]))
    }
}

/// The places of everyone's accounts.
pub(crate) fn all(connection: &mut dyn Connection) -> Result<Vec<Slot<Sealed>>> {
    let rows = state::scan(connection, PREFIX, Order::Ascending, u32::MAX)?;
    Ok(rows.into_iter().map(|row| Slot::new(row.key)).collect())
}

fn load(transaction: &mut Transaction, slot: &Slot<Sealed>) -> Result<Option<Account>> {
    let keyring = transaction.keyring;
    transaction.get(slot)?.map(|sealed| keyring.unseal(slot.key(), sealed)).transpose()
}

fn save(transaction: &mut Transaction, slot: &Slot<Sealed>, account: &Account) {
    let sealed = transaction.keyring.seal(slot.key(), account);
    transaction.put(slot, sealed);
}

fn describe(event: Event, account: &Account) -> Event {
    Event { team: team_in(&account.service).map(Into::into), ..event }
        .with("service", &account.service)
        .with("address", &account.address)
        .with("owner", &account.person)
}
