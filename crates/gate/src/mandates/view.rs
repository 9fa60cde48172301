//! Mandates as a caller may see them. Criteria and evidence come from the ledger: masked, and erasable.

use chrono::{DateTime, Utc};
use doorward_ledger::{EventType, Via};
use doorward_policy::mandate::CheckResult;
use doorward_store::{Connection, Order};
use doorward_value::{Key, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{FLAGGED, Mandate, MandateRef, MandateStatus, Mandates, NextStep, PREFIX};
use crate::database::state::{self, Stored};
use crate::runs::brief::RunReach;
use crate::{ActivePolicy, Caller, Error, Reader, Record, Result};

const PAGE_ROWS: u32 = 256;
/// A listing looks through this many pages before it hands back a cursor.
const MAX_PAGES: usize = 64;
const MAX_LISTED: usize = 200;

/// A commitment and, beside it, what was delivered.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MandateView {
    pub id: Uuid,
    pub status: MandateStatus,
    pub contract_type: String,
    pub person: String,
    pub agent: String,
    /// The run in which it was created.
    pub run: Uuid,
    pub created: DateTime<Utc>,
    /// When it can no longer be used.
    pub expires: DateTime<Utc>,
    /// Absent once erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub criteria: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<MandateCall>,
    /// It was used, and its receipt is late or never came.
    pub overdue: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Value>,
    /// Why there was nothing to check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckResult>,
    /// The receipt is a door's, not the agent's.
    pub first_hand: bool,
    pub next_steps: Vec<NextStep>,
}

/// The call that used a mandate.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MandateCall {
    pub run: Uuid,
    /// Its event.
    pub seq: u64,
    pub tool: String,
    pub receipt_due: DateTime<Utc>,
}

/// Which mandates to list.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MandateFilter {
    pub status: Option<MandateStatus>,
    /// Only those that are overdue or failed.
    #[serde(default)]
    pub attention: bool,
    pub agent: Option<String>,
    /// The `next` of the page before.
    pub before: Option<Uuid>,
    /// 200 unless fewer are asked for.
    pub limit: Option<usize>,
}

/// A page of mandates, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MandatePage {
    pub mandates: Vec<MandateView>,
    /// Present if there may be older ones.
    pub next: Option<Uuid>,
    /// Present while the ledger is known to be damaged. A mandate that does not verify is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl Mandate {
    fn is_overdue(&self, now: DateTime<Utc>) -> bool {
        matches!(self.status, MandateStatus::Used | MandateStatus::Expired)
            && self.used.as_ref().is_some_and(|used| now >= used.receipt_due)
    }
}

impl MandateFilter {
    fn admits(&self, mandate: &Mandate, now: DateTime<Utc>) -> bool {
        self.status.is_none_or(|status| status == mandate.status_at(now))
            && self.agent.as_ref().is_none_or(|agent| *agent == mandate.agent)
            && (!self.attention
                || mandate.status == MandateStatus::Failed
                || mandate.is_overdue(now))
    }
}

impl MandateView {
    pub(super) fn new(mandate: Mandate, criteria: Option<Value>, now: DateTime<Utc>) -> Self {
        Self {
            status: mandate.status_at(now),
            overdue: mandate.is_overdue(now),
            first_hand: MandateRef::to(&mandate).first_hand,
            id: mandate.id,
            contract_type: mandate.contract,
            person: mandate.person,
            agent: mandate.agent,
            run: mandate.run,
            created: mandate.created,
            expires: mandate.expires,
            criteria,
            call: mandate.used.map(|it| MandateCall {
                run: it.run,
                seq: it.seq,
                tool: it.tool,
                receipt_due: it.receipt_due,
            }),
            evidence: None,
            error: None,
            checks: Vec::new(),
            next_steps: Vec::new(),
        }
    }

    /// `payload` is that of the receipt's event.
    pub(super) fn with_receipt(
        self,
        mut payload: Value,
        checks: Vec<CheckResult>,
        first_hand: bool,
    ) -> Self {
        let advice = if self.status == MandateStatus::Fulfilled {
            "Nothing more is needed. Another call needs another mandate"
        } else {
            "The delivery does not match the commitment, and that is on record. Tell the person \
             you work for; do not repeat the call unless they ask"
        };
        Self {
            evidence: payload.get_mut("evidence").map(Value::take),
            error: payload["error"].as_str().map(str::to_owned),
            checks,
            first_hand,
            next_steps: vec![NextStep::say(advice)],
            ..self
        }
    }

    fn read(
        reader: &Reader,
        connection: &mut dyn Connection,
        active: &ActivePolicy,
        mandate: Mandate,
        now: DateTime<Utc>,
    ) -> Result<Self> {
        let (creation, end) = mandate.proven_events(reader, connection)?;
        let criteria = creation.member("criteria").cloned();
        let mut view = Self::new(mandate, criteria, now);
        if let Some(Record { event, payload, .. }) =
            end.filter(|end| end.event.r#type == EventType::Receipt)
        {
            let checks = event.detail.get("checks").and_then(|it| it.read().ok());
            let first_hand = event.via == Some(Via::Door);
            return Ok(view.with_receipt(
                payload.and_then(|it| it.read()).unwrap_or_default(),
                checks.unwrap_or_default(),
                first_hand,
            ));
        }
        let receipt = active.policy.contract(&view.contract_type).map(|contract| {
            NextStep::receipt(view.id, contract, view.criteria.as_ref().unwrap_or(&Value::Null))
        });
        view.next_steps = match view.status {
            MandateStatus::Active => [NextStep::call(view.id)].into_iter().chain(receipt).collect(),
            MandateStatus::Used => receipt.filter(|_| !view.first_hand).into_iter().collect(),
            _ => vec![NextStep::say("It can no longer be used. A call needs a new mandate")],
        };
        Ok(view)
    }
}

impl Mandates {
    /// One mandate, for its own agent and person, or an auditor.
    pub async fn get(&self, caller: &Caller, id: Uuid) -> Result<MandateView> {
        let (sees, active) =
            (self.visibility(caller).await?, self.policies.active_in(caller.team_for(None)).await?);
        let (now, reader) = (self.db.clock.now(), self.db.reader.clone());
        self.db
            .read(move |connection| {
                let mandate = Mandate::slot(id).read(connection)?.filter(sees);
                MandateView::read(
                    &reader,
                    connection,
                    &active,
                    mandate.ok_or(Error::NotFound("mandate"))?,
                    now,
                )
            })
            .await
    }

    /// The mandates that `filter` admits, among those that the caller may see.
    pub async fn list(&self, caller: &Caller, filter: MandateFilter) -> Result<MandatePage> {
        let (sees, active) =
            (self.visibility(caller).await?, self.policies.active_in(caller.team_for(None)).await?);
        let flagged = filter.attention || filter.status == Some(MandateStatus::Failed);
        let limit = filter.limit.unwrap_or(MAX_LISTED).clamp(1, MAX_LISTED);
        let (now, reach) = (self.db.clock.now(), caller.reach().cloned());
        let reader = self.db.reader.clone();
        let sees = move |mandate: &Mandate| {
            let finds =
                |it: &RunReach| mandate.is_of(it.run) || it.may_list(mandate.brief.as_ref());
            sees(mandate) && reach.as_ref().is_none_or(finds)
        };
        self.db
            .read(move |connection| {
                let damage = || reader.known_damage().map(|it| it.to_string());
                let listed = |mandates, next| MandatePage { mandates, next, damage: damage() };
                let (mut mandates, mut next) = (Vec::new(), filter.before);
                for _ in 0..MAX_PAGES {
                    let rows: Vec<Mandate> = if flagged {
                        let ids = page(connection, FLAGGED, next)?.into_iter();
                        state::read_all(connection, &ids.map(Mandate::slot).collect::<Vec<_>>())?
                    } else {
                        page(connection, PREFIX, next)?
                    };
                    if rows.is_empty() {
                        return Ok(listed(mandates, None));
                    }
                    for mandate in rows {
                        if mandates.len() == limit {
                            return Ok(listed(mandates, next));
                        }
                        next = Some(mandate.id);
                        if sees(&mandate) && filter.admits(&mandate, now) {
                            let view =
                                MandateView::read(&reader, connection, &active, mandate, now);
                            mandates.extend(reader.unless_damaged(view)?);
                        }
                    }
                }
                Ok(listed(mandates, next))
            })
            .await
    }

    async fn visibility(
        &self,
        caller: &Caller,
    ) -> Result<impl Fn(&Mandate) -> bool + Send + use<>> {
        let (purview, caller) = (self.policies.purview(caller).await?, caller.clone());
        Ok(move |mandate: &Mandate| {
            purview.covers_name(&mandate.agent) || mandate.belongs_to(&caller)
        })
    }
}

/// The next values under `prefix` whose ids come before `before`, newest first.
pub(super) fn page<T: Stored>(
    connection: &mut dyn Connection,
    prefix: &str,
    before: Option<Uuid>,
) -> Result<Vec<T>> {
    let end = format!("{prefix}{}", before.unwrap_or(Uuid::max()).simple());
    connection.scan(prefix..&end, Order::Descending, PAGE_ROWS)?.iter().map(state::decode).collect()
}

/// Each member of the criteria or the evidence, with its value on either side.
pub fn pair_up<'a>(
    criteria: Option<&'a Value>,
    evidence: Option<&'a Value>,
) -> Vec<(&'a str, [Option<&'a Value>; 2])> {
    let names = |side: Option<&'a Value>| {
        side.and_then(Value::as_object).into_iter().flat_map(|it| it.keys())
    };
    let only_delivered =
        names(evidence).filter(|name| criteria.and_then(|it| it.get(name)).is_none());
    let pair = |name: &'a Key| (name.as_str(), [criteria, evidence].map(|side| side?.get(name)));
    names(criteria).chain(only_delivered).map(pair).collect()
}
