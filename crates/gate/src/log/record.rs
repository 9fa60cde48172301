//! An event with its payload, as people and programs read it.

use std::ops::{ControlFlow, Range};

use doorward_ledger::{Damage, Entry, Event, EventType, Hash, Payload};
use doorward_store::Connection;
use doorward_value::Value;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::contents::PayloadJson;
use crate::runs::positions;
use crate::runs::positions::Position;
use crate::{Error, Result, call_id};

/// An event as it is shown. Only the stored bytes are evidence; see a bundle for those.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(flatten)]
    pub event: Event,
    /// The hash of its leaf.
    pub hash: Hash,
    /// For a call and its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<PayloadJson>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    /// The erasure that the missing payload names.
    #[serde(skip)]
    pub(super) erased_by: Option<u64>,
}

impl Record {
    /// Fails unless the payload is the one that the event commits to. It takes [`crate::Reader::prove`]
    /// to show that the event itself is genuine.
    pub fn new(entry: &Entry) -> Result<Self, Damage> {
        Self::of(entry, false)
    }

    /// For an entry that a bundle's reader has passed. Its payload may be a restated policy or, in a
    /// report's bundle, left out.
    pub fn of_verified(entry: &Entry) -> Result<Self, Damage> {
        Self::of(entry, true)
    }

    fn of(entry: &Entry, is_verified: bool) -> Result<Self, Damage> {
        let event = entry
            .event()
            .map_err(|_| Damage::at(entry.seq, "it was edited, and is no longer an event"))?;
        let damage = |reason| Damage::at(entry.seq, reason);
        if event.seq != entry.seq {
            return Err(damage("another event stands here: events were reordered"));
        }
        let (payload, erased_by) = match (entry.payload(), event.digest) {
            (Payload::Absent, None) => (None, None),
            (Payload::Absent, Some(_)) if is_verified => (None, None),
            (Payload::Absent, Some(_)) => return Err(damage("its payload was removed")),
            (_, None) => return Err(damage("a payload was added to it")),
            (Payload::Erased { by }, _) => (None, Some(by)),
            (kept @ Payload::Kept { json, .. }, digest) => {
                let json = serde_json::from_slice(json)
                    .ok()
                    .filter(|_| is_verified || kept.digest() == digest);
                (Some(json.ok_or_else(|| damage("its payload was altered"))?), None)
            }
        };
        let (hash, erased) = (Hash::leaf(&entry.body), erased_by.is_some());
        let mut record = Self { event, hash, call_id: None, payload, erased, erased_by };
        record.call_id = record.event.run.zip(record.call_number()).map(|(run, n)| call_id(run, n));
        Ok(record)
    }

    /// The number, in its run, of the call that this event is or answers.
    pub fn call_number(&self) -> Option<u64> {
        match self.event.r#type {
            EventType::Call => self.event.n,
            _ => self.event.detail.get("call")?.as_u64(),
        }
    }

    /// A member of the payload.
    pub fn member(&self, name: &str) -> Option<&Value> {
        self.payload.as_ref()?.value().get(name)
    }

    /// Unproven. What a person or an agent is shown comes from [`crate::Reader::record`].
    pub fn read(connection: &mut dyn Connection, seq: u64) -> Result<Self> {
        let mut found = None;
        visit(connection, seq..seq.saturating_add(1), |entry| {
            found = Some(Self::new(&entry)?);
            Ok(ControlFlow::Break(()))
        })?;
        found.ok_or_else(|| Damage::at(seq, "it is missing").into())
    }

    /// The event `seq`, and whether its payload is erased. The payload is not checked, so that an
    /// altered one cannot stop an erasure.
    pub(crate) fn outline(connection: &mut dyn Connection, seq: u64) -> Result<(Event, bool)> {
        let mut found = None;
        visit(connection, seq..seq.saturating_add(1), |entry| {
            found = entry.event().ok().zip(Some(matches!(entry.payload(), Payload::Erased { .. })));
            Ok(ControlFlow::Break(()))
        })?;
        found.ok_or_else(|| Damage::at(seq, "it is missing, or is no longer an event").into())
    }

    /// The events `seqs`, unproven, as if they had no payloads.
    pub fn without_payloads(connection: &mut dyn Connection, seqs: &[u64]) -> Result<Vec<Self>> {
        let bodies = connection.bodies(seqs)?;
        let read = |&seq: &u64| {
            let body = bodies.get(&seq).ok_or_else(|| Damage::at(seq, "it is missing"))?;
            let event = serde_json::from_slice::<Event>(body).ok().filter(|it| it.seq == seq);
            let event = event.ok_or_else(|| Damage::at(seq, "it was edited or moved"))?;
            let hash = Hash::leaf(body);
            Ok(Self { event, hash, call_id: None, payload: None, erased: false, erased_by: None })
        };
        seqs.iter().map(read).collect()
    }

    /// The event `n` of `run`.
    pub fn read_in_run(connection: &mut dyn Connection, run: Uuid, n: u64) -> Result<Option<Self>> {
        let Some(place) = positions::read(connection, run, n..n + 1)?.pop() else {
            return Ok(None);
        };
        let record = Self::read(connection, place.seq)?;
        if (record.event.run, record.event.n) != (Some(run), Some(n)) {
            return Err(Damage::at(place.seq, "it is filed under another run or number").into());
        }
        Ok(Some(record))
    }

    /// The events at these places. Stops early once it has a few megabytes.
    pub fn read_all(connection: &mut dyn Connection, places: &[Position]) -> Result<Vec<Self>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        for span in spans(places.iter().map(|place| place.seq)) {
            visit(connection, span, |entry| {
                bytes += entry.payload.len();
                records.push(Self::new(&entry)?);
                Ok(if bytes < PAGE_BYTES {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            })?;
            if bytes >= PAGE_BYTES {
                return Ok(records);
            }
        }
        let found = |place: &&Position| records.iter().any(|it| it.event.seq == place.seq);
        match places.iter().filter(|_| records.len() < places.len()).find(|it| !found(it)) {
            Some(missing) => Err(Damage::at(missing.seq, "it is missing").into()),
            None => Ok(records),
        }
    }
}

/// Whether it is plain, without parsing the event, that its payload is the one it commits to.
pub fn has_its_payload(entry: &Entry) -> bool {
    let last = entry.body.strip_suffix(b"\"}").and_then(<[u8]>::split_last_chunk::<44>);
    let digest = last.filter(|(rest, _)| rest.ends_with(b",\"digest\":\""));
    let digest = digest.and_then(|(_, digest)| str::from_utf8(digest).ok()?.parse().ok());
    match entry.payload() {
        Payload::Absent => digest.is_none(),
        payload => digest.is_some() && payload.digest() == digest,
    }
}

/// A page of events ends once their payloads reach this size.
pub const PAGE_BYTES: usize = 8 << 20;

/// [`Connection::texts`] for a visitor that can fail.
pub fn visit(
    connection: &mut dyn Connection,
    seqs: Range<u64>,
    mut visitor: impl FnMut(Entry) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut failure: Option<Error> = None;
    connection.texts(seqs, &mut |entry| {
        visitor(entry).unwrap_or_else(|error| {
            failure = Some(error);
            ControlFlow::Break(())
        })
    })?;
    failure.map_or(Ok(()), Err)
}

/// Joins neighbouring numbers into ranges.
pub fn spans(seqs: impl IntoIterator<Item = u64>) -> Vec<Range<u64>> {
    let mut spans: Vec<Range<u64>> = Vec::new();
    for seq in seqs {
        match spans.last_mut() {
            Some(span) if span.end == seq => span.end += 1,
            _ => spans.push(seq..seq + 1),
        }
    }
    spans
}
