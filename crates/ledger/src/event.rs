//! An event: one leaf of the tree, as JSON.

use std::borrow::Cow;

use chrono::{DateTime, SecondsFormat, Utc};
use doorward_value::{Map, Value};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use strum::IntoStaticStr;
use uuid::Uuid;

use crate::{Code, EventVerdict, Hash, Kind, Layer, Verdict, Via};

/// In the detail of a `policy_applied` event: `local` or `remote`. Release 0.1 did not write it.
pub const POLICY_ORIGIN: &str = "origin";

/// In the detail of a held call that the agent's host put to the run's person, and of its result.
pub const ASKED_BY_HOST: &str = "askedByHost";

/// In the detail of a change that was made with the data folder, where others need a second person.
pub const SECOND_PERSON: &str = "secondPerson";

/// What an event records. Each variant's comment is its row in `docs/reference/events.md`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventType {
    /// The log began. Detail: `origin`, `keys`.
    LogCreated,
    /// A backup was brought into service. Detail: `origin`, `keys`, and the origin that it came `from`.
    LogRestored,
    /// A signing key was added or retired. Detail: `keys`.
    SigningKeysChanged,
    /// The log's time was set back, which starts a new epoch. Detail: `from`, the time that the log had
    /// reached.
    ClockSetBack,
    /// A policy became active. Detail: `origin`, which is `local` or `remote`. Payload: `files`, each with
    /// its `name` and `text`, and the `redact` literals, `sealed`.
    PolicyApplied,
    /// A key was made. Detail: `key` (its id), `for` (name, groups, admin), `agents`, `expires`; `replaces`
    /// and `overlapEnds` for a rotation; `terminal` for a login; `namedBy` if a lead chose the name.
    KeyCreated,
    /// A key was revoked. Detail: as for `key_created`.
    KeyRevoked,
    /// Something was suspended. Detail: `target`.
    Suspended,
    /// A suspension was lifted. Detail: `target`.
    Resumed,
    /// Payloads were erased. Detail: `of` says whose, and `except` says what retention kept.
    PayloadsErased,
    /// Events moved to the archive. Detail: the `first` and `last` event, where `to`, and their `file` with
    /// its `sha256`.
    EventsArchived,
    /// A legal hold began. Detail: `hold` (its id), and what it is `on`. Payload: `reason`.
    LegalHoldPlaced,
    /// A legal hold ended. Detail: `hold`, `on`.
    LegalHoldLifted,
    /// A run began. Detail: `parent`; `remote` for a laptop's run. Payload: `label`, `externalRef`,
    /// `conversation`, `prompt`, `context`.
    RunOpened,
    /// A run that a door opened got its prompt and context. Payload: as for `run_opened`.
    RunBriefed,
    /// The person said more. Payload: `prompt`.
    RunPrompted,
    /// A run was not opened. Detail: `reason`.
    RunRefused,
    /// A run ended. Detail: `events` (the count before this one), `abandoned`.
    RunClosed,
    /// Doorward started an agent. Detail: `confinement`; `reported` if a laptop said so.
    AgentStarted,
    /// That agent ended. Detail: `outcome`, `exit`, `endedBy`, `reported`.
    AgentEnded,
    /// A call got its verdict. Detail: `reason`, `approval`, `approvedBy`, `forRun`, `askedByHost`,
    /// `successAwaited`, `tags`, `observed`, `effect`, the `mandates` that it used, and `repeats` on a
    /// refused repeat. A model call adds `withheld`, `wouldWithhold`, `droppedTools` and `maxOutputTokens` if
    /// the door changed the request. Payload: `args`, `masked`, a model's `earlier` parts, and the `mandate`
    /// ids.
    Call,
    /// An allowed call ended. Detail: `call` (its `n`), `outcome`, `askedByHost`, `observed`, `passedOn`,
    /// `notStarted`, `failedUpstream`, `givenBack`. The model door adds `model`, `status`, `usage` (`input`,
    /// `output`, `cacheRead`, `cacheWrite`), `cost`, `tools`, `failure` and `cutShort`. The tool door adds
    /// `server`, `auth`, `cancelled`, `command`, `pid` and `confinement`. Exec and spawn add `exit`,
    /// `endedBy`, `confinement`, and a `child` with the hash of its `close`. Payload: `output` or `error`,
    /// and a model's repeatable answer, `sealed`. Above 1 MiB, it is `omitted`, with `bytes` and `sha256`.
    Result,
    /// A caller reported a second, different result. The first stands. Detail and payload: as for `result`.
    ResultConflict,
    /// Inspected content was masked or denied. Its verdict may be `redact`. Detail: `content` (its kind),
    /// `reason`, `observed`. Payload: the masked `content`.
    Inspected,
    /// A change waits for a second person. It has the `kind` `change` and is in no run, so it cannot be
    /// erased. The event that later makes the change has `approval` and `approvedBy`. Detail: `approval`.
    /// Payload: `args`, which the approver was shown.
    ChangeHeld,
    /// An approver decided. Detail: `approval`, `decision`, `by`, their `groups` and `admin`, the `status`
    /// after it, `forRun`. Payload: `reason`, `sameKind`.
    ApprovalDecided,
    /// Someone who may not decide tried to. Detail: `approval`, `decision`, `by`, `reason`.
    ApprovalRefused,
    /// An approval ran out. Detail: `approval`.
    ApprovalExpired,
    /// An approval was taken back. Detail: `approval`, `reason`, and `by` if a person did it. Payload: that
    /// person's `reason`.
    ApprovalWithdrawn,
    /// An agent committed to a call. Detail: `mandate`, `contract`, `expires`. Payload: `criteria`.
    MandateCreated,
    /// A mandate ran out. Detail: `mandate`, `contract`.
    MandateExpired,
    /// A mandate was cancelled. Detail: `mandate`, `contract`, `by`, `erased`.
    MandateCancelled,
    /// A receipt was checked. Detail: `mandate`, `contract`, `status`, `checks`. Payload: `criteria`,
    /// `evidence`, `error`.
    Receipt,
    /// A receipt is late. Detail: `mandate`, `contract`.
    ReceiptOverdue,
    /// Doorward first saw a server's tools. Detail: `server`, and how many `tools`. Payload: `tools`, the
    /// definitions.
    ToolsPinned,
    /// A server added or changed tools. Detail and payload: as for `tools_pinned`.
    ToolsWithheld,
    /// Someone accepted such tools. Detail and payload: as for `tools_pinned`, with `changes`.
    ToolsAccepted,
    /// A person connected an account. Detail: `service`, its `address`, the account's `owner`, `issuer`,
    /// `scope`.
    AccountConnected,
    /// An account was disconnected. Detail: `service`, `address`, `owner`, and a `reason` if the service
    /// ended it.
    AccountDisconnected,
    /// Written by a later version.
    #[default]
    #[serde(other)]
    Other,
}

impl EventType {
    /// What is done to the installation itself, as against what agents do in it.
    pub const CONTROL_ACTS: &[Self] = &[
        Self::LogCreated,
        Self::LogRestored,
        Self::SigningKeysChanged,
        Self::ClockSetBack,
        Self::PolicyApplied,
        Self::KeyCreated,
        Self::KeyRevoked,
        Self::Suspended,
        Self::Resumed,
        Self::PayloadsErased,
        Self::EventsArchived,
        Self::LegalHoldPlaced,
        Self::LegalHoldLifted,
        Self::ChangeHeld,
        Self::ToolsPinned,
        Self::ToolsWithheld,
        Self::ToolsAccepted,
    ];

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The members of an event. Only its stored bytes are hashed, never this form written again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Event {
    /// Its index in the tree, from 0.
    pub seq: u64,
    #[serde(serialize_with = "milliseconds")]
    pub time: DateTime<Utc>,
    /// How often the clock has been set back so far. Times never fall within one epoch.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub epoch: u64,
    pub r#type: EventType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Uuid>,
    /// How many events of the run came before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub n: Option<u64>,
    /// It came after the run's close.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    /// Whose run it is or, outside a run, who acted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<SmolStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<SmolStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<SmolStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<SmolStr>,
    /// The hash of the root policy in force or, where one is applied, of that one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<SmolStr>,
    /// The hash of the team's own policy in force.
    #[serde(rename = "teamPolicy", skip_serializing_if = "Option::is_none")]
    pub team_policy: Option<SmolStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<SmolStr>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<EventVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<Layer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<SmolStr>,
    /// Earlier events that this one rests on. A bundle brings them along.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cites: Vec<u64>,
    /// Facts particular to the type. They cannot be erased, so they hold no arguments or results.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub detail: Map,
    /// The salted digest of the payload stored beside the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Hash>,
}

impl Event {
    pub fn new(r#type: EventType) -> Self {
        Self { r#type, ..Self::default() }
    }

    /// Adds a member to `detail`, unless it is null.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        match doorward_value::json!(value) {
            Value::Null => {}
            value => drop(self.detail.insert(name.to_owned(), value)),
        }
        self
    }

    /// Whether this is a call that got `verdict`.
    pub fn is_call_with(&self, verdict: Verdict) -> bool {
        self.r#type == EventType::Call && self.verdict == Some(verdict.into())
    }

    /// Whether this is a held call that was left to the host's own question, or the result of one.
    pub fn is_asked_by_host(&self) -> bool {
        self.detail.contains_key(ASKED_BY_HOST)
    }

    /// A member of `detail`, if it is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.detail.get(name)?.as_str()
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

fn milliseconds<S: serde::Serializer>(time: &DateTime<Utc>, writer: S) -> Result<S::Ok, S::Error> {
    writer.serialize_str(&time.to_rfc3339_opts(SecondsFormat::Millis, true))
}

/// The members that verification needs, read without copying.
#[derive(Clone, Debug, Deserialize)]
pub struct Header<'a> {
    pub seq: u64,
    time: &'a str,
    #[serde(default)]
    pub epoch: u64,
    pub r#type: EventType,
    pub run: Option<Uuid>,
    pub n: Option<u64>,
    #[serde(borrow, default)]
    pub person: Cow<'a, str>,
    pub team: Option<&'a str>,
    pub policy: Option<&'a str>,
    #[serde(rename = "teamPolicy")]
    pub team_policy: Option<&'a str>,
    #[serde(default)]
    pub cites: Vec<u64>,
    pub digest: Option<&'a str>,
}

impl Header<'_> {
    pub fn time(&self) -> Option<DateTime<Utc>> {
        self.time.parse().ok()
    }
}
