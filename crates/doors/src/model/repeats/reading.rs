//! Reads a request part by part. Only the two outer levels are read here, and all else by [`json`].

use std::hash::BuildHasher;
use std::sync::Arc;

use doorward_gate::Party;
use doorward_policy::model::{CONVERSATION, Endpoint, STANDING};
use doorward_value::json::{self, MAX_VALUES};
use doorward_value::{Map, Value};
use foldhash::fast::FixedState;

use super::{Occurrence, Part, PartKey, PartPlace, Repeats, SeenParts};

/// A shorter request is read faster than it is remembered.
pub(super) const MIN_REQUEST_BYTES: usize = 8 << 10;
const MIN_PART_BYTES: usize = 192;
const MAX_PART_BYTES: usize = 1 << 20;

impl SeenParts {
    /// As [`json::parse`].
    pub(in crate::model) fn parse(
        &self,
        party: Party,
        endpoint: Endpoint,
        text: &str,
    ) -> serde_json::Result<(Value, Repeats)> {
        let by_parts = self.parse_within(usize::MAX, party, endpoint, text);
        // Whatever is odd or wrong is left to the one reader, which also words the error.
        by_parts.map_or_else(|| Ok((json::parse(text.as_bytes())?, Repeats::default())), Ok)
    }

    /// The same, if the request is no more work than `effort` bytes that are new.
    pub(in crate::model) fn parse_within(
        &self,
        effort: usize,
        party: Party,
        endpoint: Endpoint,
        text: &str,
    ) -> Option<(Value, Repeats)> {
        (text.len() >= MIN_REQUEST_BYTES).then_some(())?;
        let found = Vec::new();
        PartReader { seen: self, party, endpoint, text, at: 0, values: 0, effort, found }.request()
    }
}

struct PartReader<'a> {
    seen: &'a SeenParts,
    party: Party,
    endpoint: Endpoint,
    text: &'a str,
    at: usize,
    /// At least as many as have been read.
    values: usize,
    /// How much more work it may be, in bytes that are new.
    effort: usize,
    found: Vec<Occurrence>,
}

impl<'a> PartReader<'a> {
    fn request(mut self) -> Option<(Value, Repeats)> {
        let mut members = Map::new();
        self.skip('{').then_some(())?;
        while members.is_empty() || self.skip(',') {
            let Value::String(key) = self.value()? else { return None };
            (!key.starts_with('$') && self.skip(':')).then_some(())?;
            let value = match CONVERSATION.into_iter().chain(STANDING).find(|it| *it == key) {
                Some(member) if self.skip('[') => self.list(member)?,
                Some(member) => self.part(PartPlace { member, index: None })?,
                None => self.value()?,
            };
            members.insert(key, value).is_none().then_some(())?;
        }
        (self.skip('}') && self.rest().is_empty()).then(|| (members.into(), Repeats(self.found)))
    }

    fn list(&mut self, member: &'static str) -> Option<Value> {
        let mut items = Vec::new();
        self.count(2)?;
        while !self.skip(']') {
            (items.is_empty() || self.skip(',')).then_some(())?;
            items.push(self.part(PartPlace { member, index: Some(items.len()) })?);
        }
        Some(items.into())
    }

    fn part(&mut self, place: PartPlace) -> Option<Value> {
        let (rest, offset) = (self.rest(), self.at);
        // An object or a string ends by itself, so equal text is the same value whatever follows.
        let start = rest.as_bytes().get(..MIN_PART_BYTES).filter(|it| matches!(it[0], b'{' | b'"'));
        let Some(start) = start.map(|it| FixedState::default().hash_one(it)) else {
            return self.value();
        };
        let key = PartKey { party: self.party, endpoint: self.endpoint, place, start };
        if let Some(part) = self.seen.0.get(&key).filter(|part| rest.starts_with(&*part.text)) {
            self.count(part.values)?;
            self.effort = self.effort.checked_sub(part.effort())?;
            self.at += part.text.len();
            let value = part.value.clone();
            self.found.push(Occurrence { place, offset, part });
            return Some(value);
        }
        let before = self.values;
        let value = self.value()?;
        let (text, values) = (&self.text[offset..self.at], self.values - before);
        if (MIN_PART_BYTES..=MAX_PART_BYTES).contains(&text.len()) {
            let (text, value) = (text.into(), value.clone());
            let part = Arc::new(Part { text, value, values, is_clean_for: None.into() });
            self.seen.0.insert(key, part.clone());
            self.found.push(Occurrence { place, offset, part });
        }
        Some(value)
    }

    fn value(&mut self) -> Option<Value> {
        let rest = self.rest();
        let inner = json::parse_inner(&rest[..rest.floor_char_boundary(self.effort)])?;
        self.effort -= inner.bytes;
        self.at += inner.bytes;
        self.count(inner.values).map(|()| inner.value)
    }

    fn count(&mut self, values: usize) -> Option<()> {
        self.values += values;
        (self.values < MAX_VALUES).then_some(())
    }

    fn skip(&mut self, mark: char) -> bool {
        let is_next = self.rest().starts_with(mark);
        self.at += usize::from(is_next);
        is_next
    }

    /// Passes over white space.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start_matches([' ', '\n', '\r', '\t']);
        self.at = self.text.len() - rest.len();
        rest
    }
}
