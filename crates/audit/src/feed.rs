//! The log in order, for work that looks at every call. One thread reads and parses the events,
//! keeping only the members that such work needs, while another does the work.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::mpsc;

use chrono::{DateTime, Utc};
use doorward_gate::{EarlierMember, Error, visit};
use doorward_ledger::{Code, Damage, Entry, EventType, Layer, Payload, Via};
use doorward_policy::{Gaps, Kind, Verdict};
use doorward_store::Connection;
use doorward_value::{Value, json};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::requests::Requests;
use crate::{Audit, Result};

/// Each batch is its own query, so that no snapshot of the database stays open.
const BATCH_EVENTS: u64 = 2048;
const BATCH_BYTES: usize = 2 << 20;
const BATCHES_AHEAD: usize = 4;

/// Is told how many events are done, of how many. It stops the work by answering `false`.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64) -> bool;

/// An event of a run. `Text` is its text or, within a batch, where that lies.
pub(crate) struct EventTexts<Text> {
    pub seq: u64,
    pub time: DateTime<Utc>,
    pub r#type: EventType,
    pub run: Uuid,
    pub n: u64,
    pub kind: Option<Kind>,
    pub verdict: Option<Verdict>,
    pub code: Option<Code>,
    pub layer: Option<Layer>,
    pub through_door: bool,
    pub is_erased: bool,
    /// Agent, role, policy, name, rule, cites, detail, payload, team and the team's policy. Absent
    /// ones are empty.
    texts: [Text; 10],
}

pub(crate) type RunEvent<'a> = EventTexts<&'a str>;

#[derive(Deserialize)]
struct Members<'a> {
    time: &'a str,
    r#type: EventType,
    run: Option<Uuid>,
    n: Option<u64>,
    #[serde(borrow, default)]
    agent: Cow<'a, str>,
    #[serde(borrow, default)]
    role: Cow<'a, str>,
    #[serde(default)]
    policy: &'a str,
    #[serde(default)]
    team: &'a str,
    #[serde(default, rename = "teamPolicy")]
    team_policy: &'a str,
    kind: Option<Kind>,
    #[serde(borrow, default)]
    name: Cow<'a, str>,
    via: Option<Via>,
    verdict: Option<Verdict>,
    code: Option<Code>,
    layer: Option<Layer>,
    #[serde(borrow, default)]
    rule: Cow<'a, str>,
    cites: Option<&'a RawValue>,
    detail: Option<&'a RawValue>,
    #[serde(default)]
    digest: &'a str,
}

#[derive(Default)]
struct EventBatch {
    text: String,
    events: Vec<EventTexts<Range<usize>>>,
    /// The first event after it.
    end: u64,
}

impl Audit {
    /// Gives `work` each event in `seqs` that belongs to a run.
    pub(crate) fn feed(
        &self,
        seqs: Range<u64>,
        progress: Progress,
        mut work: impl FnMut(&RunEvent) -> Result<()>,
    ) -> Result<()> {
        let Range { start, end } = seqs;
        std::thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
            scope.spawn(move || {
                // One connection, which reads ahead in the archive.
                let read = self.store.with(|connection| {
                    let mut next = start;
                    while next < end {
                        let batch = batch(connection, next..end.min(next + BATCH_EVENTS))?;
                        next = batch.end;
                        if sender.send(Ok(batch)).is_err() {
                            break;
                        }
                    }
                    Ok(())
                });
                let _ = read.map_err(|error: Error| sender.send(Err(error)));
            });
            for batch in batches {
                let EventBatch { text, events, end: done } = batch?;
                events.into_iter().try_for_each(|event| work(&event.within(&text)))?;
                if !progress(done - start, end - start) {
                    return Err(Error::Unavailable("nobody is waiting for the answer".into()));
                }
            }
            Ok(())
        })
    }
}

fn batch(connection: &mut dyn Connection, seqs: Range<u64>) -> Result<EventBatch> {
    let mut batch = EventBatch {
        text: String::with_capacity(BATCH_BYTES / 4),
        events: Vec::with_capacity(BATCH_EVENTS as usize),
        end: seqs.start,
    };
    visit(connection, seqs.clone(), |entry| {
        if entry.seq != batch.end {
            return Ok(ControlFlow::Break(()));
        }
        batch
            .push(&entry)
            .ok_or_else(|| Damage::at(entry.seq, "it was edited, or its payload was altered"))?;
        batch.end += 1;
        let is_full = batch.text.len() > BATCH_BYTES;
        Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    if batch.end == seqs.start {
        return Err(Damage::at(seqs.start, "it is missing").into());
    }
    Ok(batch)
}

impl EventBatch {
    fn push(&mut self, entry: &Entry) -> Option<()> {
        let it: Members = serde_json::from_str(str::from_utf8(&entry.body).ok()?).ok()?;
        let Some((run, n)) = it.run.zip(it.n) else { return Some(()) };
        let payload = match entry.payload() {
            // A model's answers are the bulk of a log, and vouch for nothing.
            Payload::Kept { .. }
                if it.r#type != EventType::Call && it.kind == Some(Kind::Model) =>
            {
                ""
            }
            kept @ Payload::Kept { .. } if kept.digest() != it.digest.parse().ok() => return None,
            Payload::Kept { json, .. } => str::from_utf8(json).ok()?,
            Payload::Absent | Payload::Erased { .. } => "",
        };
        let [cites, detail] = [it.cites, it.detail].map(|raw| raw.map_or("", RawValue::get));
        let texts = [
            &*it.agent,
            &it.role,
            it.policy,
            &it.name,
            &it.rule,
            cites,
            detail,
            payload,
            it.team,
            it.team_policy,
        ];
        let texts = texts.map(|text| {
            self.text.push_str(text);
            self.text.len() - text.len()..self.text.len()
        });
        self.events.push(EventTexts {
            seq: entry.seq,
            time: DateTime::parse_from_rfc3339(it.time).ok()?.to_utc(),
            r#type: it.r#type,
            run,
            n,
            kind: it.kind,
            verdict: it.verdict,
            code: it.code,
            layer: it.layer,
            through_door: it.via == Some(Via::Door),
            is_erased: matches!(entry.payload(), Payload::Erased { .. }),
            texts,
        });
        Some(())
    }
}

impl EventTexts<Range<usize>> {
    fn within(self, text: &str) -> RunEvent<'_> {
        let Self {
            seq,
            time,
            r#type,
            run,
            n,
            kind,
            verdict,
            code,
            layer,
            through_door,
            is_erased,
            texts,
        } = self;
        let texts = texts.map(|range| &text[range]);
        EventTexts {
            seq,
            time,
            r#type,
            run,
            n,
            kind,
            verdict,
            code,
            layer,
            through_door,
            is_erased,
            texts,
        }
    }
}

/// A call's arguments as they are on record.
pub(crate) struct RecordedArguments {
    pub args: Value,
    pub gaps: Gaps,
    pub is_masked: bool,
    /// Erased, or a refusal's that were not kept.
    pub is_missing: bool,
    /// Some of a request to a model is not on record.
    pub is_abridged: bool,
}

impl<'a> RunEvent<'a> {
    pub fn agent(&self) -> &'a str {
        self.texts[0]
    }

    pub fn role(&self) -> &'a str {
        self.texts[1]
    }

    pub fn policy(&self) -> &'a str {
        self.texts[2]
    }

    pub fn team(&self) -> &'a str {
        self.texts[8]
    }

    pub fn team_policy(&self) -> &'a str {
        self.texts[9]
    }

    pub fn name(&self) -> &'a str {
        self.texts[3]
    }

    pub fn rule(&self) -> &'a str {
        self.texts[4]
    }

    pub fn cites(&self) -> Result<Vec<u64>> {
        self.parse(self.texts[5])
    }

    pub fn detail<T: DeserializeOwned + Default>(&self) -> Result<T> {
        self.parse(self.texts[6])
    }

    pub fn payload<T: DeserializeOwned + Default>(&self) -> Result<T> {
        self.parse(self.texts[7])
    }

    pub fn arguments(&self, requests: &mut Requests) -> Result<RecordedArguments> {
        #[derive(Default, Deserialize)]
        struct Stored {
            #[serde(default, deserialize_with = "json::value")]
            args: Option<Value>,
            #[serde(default)]
            masked: bool,
            #[serde(default)]
            earlier: BTreeMap<String, EarlierMember>,
        }
        let Stored { mut args, masked, earlier } = self.payload()?;
        if let Some(args) = &mut args {
            requests.complete(self.run, args, earlier)?;
        }
        let (is_missing, is_whole) = (args.is_none(), args.is_some() && !masked);
        let mut gaps = if is_whole { Gaps::default() } else { Gaps::in_arguments(args.as_ref()) };
        let args = args.unwrap_or_else(|| Value::Object(Default::default()));
        let omitted =
            if self.kind == Some(Kind::Model) { Gaps::in_turn(&args) } else { Gaps::default() };
        gaps.add(&omitted);
        Ok(RecordedArguments {
            args,
            gaps,
            is_missing,
            is_masked: masked,
            is_abridged: !omitted.is_empty(),
        })
    }

    fn parse<T: DeserializeOwned + Default>(&self, text: &str) -> Result<T> {
        if text.is_empty() {
            return Ok(T::default());
        }
        serde_json::from_str(text).map_err(|_| Damage::at(self.seq, "it cannot be read").into())
    }
}
