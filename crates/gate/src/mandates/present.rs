//! The mandate layer of a check: hold the call against the mandates that it names, and use them.

use std::sync::Arc;

use doorward_ledger::{Event, Via};
use doorward_policy::mandate::{Demand, Mapping};
use doorward_policy::{Code, Objection};
use doorward_value::Value;
use uuid::Uuid;

use super::{Mandate, MandateRef, MandateStatus, OpenMandates, Use};
use crate::database::transaction::Transaction;
use crate::runs::brief::BriefDigest;
use crate::{ActivePolicy, Result, Run, later};

/// A call needs one mandate of each type that its rules name, so more than this is no honest list.
const MAX_IDS: usize = 16;

/// A call that needs mandates, with those that it names.
pub(crate) struct Presented {
    pub(crate) demands: Arc<[Demand]>,
    /// `None` for what is not even an id.
    ids: Vec<Option<Uuid>>,
    run: Arc<Run>,
    agent: String,
    via: Via,
}

/// What the mandate layer makes of a call.
#[derive(Default)]
pub(crate) struct MandateCheck {
    pub(crate) denial: Option<Objection>,
    pub(crate) observed: Option<Objection>,
    /// The creation of each of the caller's own mandates that it names.
    pub(crate) cites: Vec<u64>,
    /// Those that the call used, or the one whose receipt it has to wait for.
    pub(crate) mandates: Vec<MandateRef>,
    fitting: Vec<(Mandate, Option<Mapping>)>,
}

impl Presented {
    /// `named` is an id, several with commas between them, or a list.
    pub(crate) fn new(
        demands: Vec<Demand>,
        named: Option<&Value>,
        run: &Arc<Run>,
        agent: &str,
        via: Via,
    ) -> Self {
        let id = |text: &str| text.trim().parse().ok();
        let ids = match named {
            None => Vec::new(),
            Some(Value::String(text)) => text.split(',').take(MAX_IDS).map(id).collect(),
            Some(Value::Array(items)) => {
                items.iter().take(MAX_IDS).map(|item| id(item.as_str()?)).collect()
            }
            Some(_) => vec![None],
        };
        Self { demands: demands.into(), ids, run: run.clone(), agent: agent.into(), via }
    }

    pub(crate) fn is_enforced(&self) -> bool {
        self.demands.iter().any(|demand| !demand.observed)
    }

    fn person(&self) -> &str {
        &self.run.opening.person.name
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = Arc<str>> {
        let mandates = self.ids.iter().flatten().map(|&id| Mandate::slot(id).key().clone());
        mandates.chain([OpenMandates::slot(self.person(), &self.agent).key().clone()])
    }

    /// Writes nothing: only a call that is finally allowed goes on to [`MandateCheck::spend`].
    pub(crate) fn settle(&self, transaction: &mut Transaction) -> Result<MandateCheck> {
        let (mut own, mut stray) = (Vec::new(), None);
        for id in &self.ids {
            let found = id.map(|id| transaction.get(&Mandate::slot(id))).transpose()?.flatten();
            match found {
                Some(it) if it.person != self.person() || it.agent != self.agent => {
                    let why = "That mandate belongs to another agent or person.";
                    stray = Some((Code::MandateNotYours, why.to_owned()));
                }
                Some(it) if !it.is_within(&self.run.reach) => {
                    let why = "That mandate was made in a run with another `context`.";
                    stray = Some((Code::MandateNotYours, why.to_owned()));
                }
                Some(it) => own.push(it.clone()),
                None => {
                    let why = "No mandate has that `mandateId`; an id cannot be made up.";
                    stray = Some((Code::MandateNotFound, why.to_owned()));
                }
            }
        }
        let is_demanded = |name: &str| self.demands.iter().any(|it| it.contract().name == name);
        if let Some(other) = own.iter().find(|mandate| !is_demanded(&mandate.contract)) {
            let why = format!("That mandate is of another contract type, `{}`.", other.contract);
            stray = Some((Code::MandateWrongContract, why));
        }

        let cites = own.iter().map(|mandate| mandate.seq).collect();
        let mut check = MandateCheck { cites, ..MandateCheck::default() };
        for demand in self.demands.iter() {
            let mandate = own.iter().find(|mandate| mandate.contract == demand.contract().name);
            let misfit = match (mandate, &stray) {
                (Some(mandate), _) => mandate.objection(transaction, demand)?,
                (None, Some((code, why))) => Some(demand.refuse(*code, why)),
                (None, None) => Some(demand.unmet()),
            };
            if let Some(mandate) = mandate.filter(|_| misfit.is_none()) {
                check.keep(mandate, demand.mapping.as_ref().filter(|_| self.via == Via::Door));
            }
            let debt = if demand.receipt_first() { self.debt(transaction)? } else { None };
            let is_owed = debt.is_some();
            let debt = debt.filter(|it| it.is_within(&self.run.reach)).map(MandateRef::to);
            let objection = is_owed.then(|| owed(demand, debt.as_ref())).or(misfit);
            if demand.observed {
                check.observed = check.observed.or(objection);
            } else if check.denial.is_none() {
                check.denial = objection;
                check.mandates.extend(debt);
            }
        }
        Ok(check)
    }

    /// The oldest mandate of this person's agent that waits for its receipt.
    fn debt<'a>(&self, transaction: &'a mut Transaction) -> Result<Option<&'a Mandate>> {
        let book = transaction.get(&OpenMandates::slot(self.person(), &self.agent))?;
        let Some(&id) = book.and_then(|book| book.owed.first()) else { return Ok(None) };
        transaction.get(&Mandate::slot(id))
    }
}

/// `debt` is absent if it lies beyond the run's reach.
fn owed(demand: &Demand, debt: Option<&MandateRef>) -> Objection {
    let Some(debt) = debt else {
        let reason =
            "A run with another `context` still owes a receipt. Try again once it is filed.";
        return demand.object(Code::ReceiptOwed, reason.to_owned());
    };
    let advice = if debt.first_hand {
        "Doorward files it when that call ends; if it never did, an administrator can cancel it."
    } else {
        "File it first."
    };
    let reason = format!("A receipt is still owed for the mandate {}. {advice}", debt.id);
    demand.object(Code::ReceiptOwed, reason)
}

impl Mandate {
    fn objection(&self, transaction: &Transaction, demand: &Demand) -> Result<Option<Objection>> {
        let (code, why) = match self.status_at(transaction.now) {
            MandateStatus::Active => {
                return Ok(demand.fit(&self.criteria(transaction.keyring)?).err());
            }
            _ if self.used.is_some() => {
                (Code::MandateUsed, "was already used, and covers only that one call")
            }
            MandateStatus::Cancelled => (Code::MandateCancelled, "was cancelled"),
            _ => (Code::MandateExpired, "has expired: it is past its deadline"),
        };
        Ok(Some(demand.refuse(code, &format!("That mandate {why}."))))
    }
}

impl MandateCheck {
    /// Several rules can be met by one mandate. The first that maps evidence does so.
    fn keep(&mut self, mandate: &Mandate, mapping: Option<&Mapping>) {
        match self.fitting.iter_mut().find(|(kept, _)| kept.id == mandate.id) {
            Some((_, kept)) => *kept = kept.take().or_else(|| mapping.cloned()),
            None => self.fitting.push((mandate.clone(), mapping.cloned())),
        }
    }

    /// Uses up the mandates that fit. `call` is the event that is appended next, to `run`.
    pub(crate) fn spend(
        &mut self,
        transaction: &mut Transaction,
        active: &ActivePolicy,
        run: &Run,
        call: &Event,
    ) -> Result<()> {
        for (mut mandate, mapping) in self.fitting.drain(..) {
            let patience = active.policy.settings().mandates.receipt_due;
            let seal = |it| transaction.keyring.seal(Mandate::slot(mandate.id).key(), &it);
            mandate.used = Some(Use {
                run: run.id(),
                seq: transaction.log_size(),
                tool: call.name.as_deref().unwrap_or_default().to_owned(),
                receipt_due: if mandate.has_deadline {
                    mandate.expires
                } else {
                    later(transaction.now, patience)
                },
                overdue: false,
                mapping: mapping.map(seal),
            });
            if !mandate.brief.as_ref().is_some_and(BriefDigest::has_context) {
                mandate.brief = run.reach.brief.clone();
            }
            mandate.status = MandateStatus::Used;
            mandate.book(transaction)?.owed.insert(mandate.id);
            mandate.save(transaction);
            self.mandates.push(MandateRef::to(&mandate));
        }
        Ok(())
    }
}

/// Undoes [`MandateCheck::spend`] by the call `seq`, if `is_due` holds for the mandate's contract
/// type and nothing has ended it since. Gives its id if so.
pub(crate) fn give_back(
    transaction: &mut Transaction,
    id: Uuid,
    seq: u64,
    is_due: impl Fn(&str) -> bool,
) -> Result<Option<Uuid>> {
    let mandate = transaction.get(&Mandate::slot(id))?.filter(|it| {
        it.ended.is_none()
            && it.used.as_ref().is_some_and(|used| used.seq == seq)
            && is_due(&it.contract)
    });
    let Some(mut mandate) = mandate.cloned() else { return Ok(None) };
    (mandate.status, mandate.used) = (MandateStatus::Active, None);
    mandate.book(transaction)?.owed.remove(&id);
    transaction.remove(&Mandate::flag(id));
    mandate.save(transaction);
    Ok(Some(id))
}
