//! A second person for changes. Whatever widens what may be done goes through [`Policies::change`].
//! Whatever only stops something, such as a suspension, does not.

pub(crate) mod details;
pub(crate) mod difference;
pub(crate) mod holders;
pub(crate) mod rule;

use doorward_ledger::{Event, SECOND_PERSON};
use doorward_value::{Value, json};
use serde::Serialize;

use self::details::{ChangeDetails, ChangeKind};
use self::rule::ChangeRule;
use crate::approvals::change::{self, ChangeAsk};
use crate::database::sequencer::Priority;
use crate::database::transaction::Transaction;
use crate::identity::key;
use crate::{Caller, Conflict, Error, Policies, PolicyVersion, Result};

type Basis = Box<dyn FnOnce(&mut Transaction) -> Result<Option<String>> + Send>;

/// A change that someone asks for.
pub(crate) struct Proposal {
    kind: ChangeKind,
    /// An approval covers only the same request.
    request: Value,
    basis: Basis,
    team: Option<String>,
}

impl Proposal {
    pub(crate) fn new(kind: ChangeKind, request: impl Serialize) -> Self {
        Self {
            kind,
            request: doorward_value::json!(request),
            team: None,
            basis: Box::new(|_| Ok(Some(String::new()))),
        }
    }

    /// `basis` names the state that the change starts from, and an approval holds only from there.
    /// It gives `None` if the change needs nobody, and fails if the change could not be made.
    pub(crate) fn based_on(
        self,
        basis: impl FnOnce(&mut Transaction) -> Result<Option<String>> + Send + 'static,
    ) -> Self {
        Self { basis: Box::new(basis), ..self }
    }

    /// It is withdrawn when this team's policy changes, as every change is when the root's does.
    pub(crate) fn of_team(self, team: Option<String>) -> Self {
        Self { team, ..self }
    }
}

enum ChangeAttempt<T> {
    Made(T),
    /// Nobody has been asked yet. It has the fingerprint to ask under.
    Unasked(String, ChangeRule),
}

impl Policies {
    /// Takes `step` for a caller whose right to it has been checked, unless the rule in force wants
    /// a second person who has not yet approved. Only then is `details` awaited.
    ///
    /// The rule is read, and the approval used up, in the transaction that makes the change.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        caller: &Caller,
        Proposal { kind, request, basis, team }: Proposal,
        details: impl Future<Output = Result<ChangeDetails>>,
        event: Event,
        step: impl FnOnce(&mut Transaction, Event) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let asker = caller.clone();
        let asked = json::canonical(&doorward_value::json!([
            kind,
            request,
            caller.person().name,
            caller.holders()
        ]));
        let attempt = move |transaction: &mut Transaction, event: Event| {
            let rule =
                transaction.get(&ChangeRule::slot())?.filter(|_| !asker.is_operator()).cloned();
            let basis = if rule.is_some() { basis(transaction)? } else { None };
            let Some((rule, basis)) = rule.zip(basis) else {
                let event = note_if_unasked(transaction, &asker, event)?;
                return step(transaction, event).map(ChangeAttempt::Made);
            };
            let policy = transaction.get(&PolicyVersion::active())?.map(|it| it.hash.clone());
            let parts = [&asked, &basis, policy.as_deref().unwrap_or_default()].map(str::as_bytes);
            let fingerprint = transaction.keyring.fingerprint("change", &parts);
            let Some(approval) = change::approved(transaction, &fingerprint)? else {
                return Ok(ChangeAttempt::Unasked(fingerprint, rule));
            };
            let before = transaction.writes();
            let made = step(transaction, approval.endorse(event))?;
            if transaction.writes() != before {
                approval.use_up(transaction)?;
                rule.prove(transaction)?;
            }
            Ok(ChangeAttempt::Made(made))
        };
        let (fingerprint, rule) = match self.db.act(caller, event, attempt).await? {
            ChangeAttempt::Made(made) => return Ok(made),
            ChangeAttempt::Unasked(fingerprint, rule) => (fingerprint, rule),
        };

        let active = self.active().await?;
        let details = ChangeDetails { request, ..Box::pin(details).await? };
        let keys = self.db.read(key::all).await?;
        let is_stuck = !rule.has_provider()
            && !rule.has_approvers(&keys, caller.holders(), self.db.clock.now());
        let ask = ChangeAsk::new(&self.db.keyring, caller, (kind, fingerprint), team, details)?;
        let priority = Priority::Agent(ask.bytes());
        let hold = move |transaction: &mut Transaction| {
            ask.hold(transaction, &active, rule.approvers, is_stuck)
        };
        Err(self.db.sequencer.run(priority, Vec::new(), hold).await?)
    }
}

pub(crate) fn policy_changed() -> Error {
    Error::conflict(Conflict::PolicyChanged, "the policy changed meanwhile; ask again")
}

/// Whoever holds the data folder needs nobody. Where others would, the record says so.
pub(crate) fn note_if_unasked(
    transaction: &mut Transaction,
    caller: &Caller,
    event: Event,
) -> Result<Event> {
    let is_unasked = caller.is_operator() && transaction.get(&ChangeRule::slot())?.is_some();
    Ok(event.with(SECOND_PERSON, is_unasked.then_some("not asked")))
}
