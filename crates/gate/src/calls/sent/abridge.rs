//! A request to a model, without the parts that its run has on record.

use std::collections::BTreeMap;

use doorward_policy::model::{CONVERSATION, EARLIER, STANDING};
use doorward_value::{Map, Value};
use highway::{HighwayHash, HighwayHasher, Key};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::KnownParts;
use super::list::{MAX_PARTS, NewParts, PartPlace};
use crate::Keyring;

/// Items of one member past this many are stored every time, so that one request fits in a list.
const MAX_ITEMS: usize = MAX_PARTS / (CONVERSATION.len() + STANDING.len());

/// Where a member of a request is on record, if its own call does not hold all of it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum EarlierMember {
    /// It is the same as in the run's event with this `n`.
    Same(u64),
    /// It is a list, made of these in order.
    List(Vec<Stretch>),
}

/// Neighbouring items of a list.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Stretch {
    /// The next so many of those that the call itself holds.
    Own(usize),
    /// The `n` of an event, a position in the list that it holds, and how many items from there.
    Earlier(u64, usize, usize),
}

/// What to store of a request.
pub(crate) struct Abridged {
    /// Masked.
    pub(crate) args: Value,
    pub(crate) is_masked: bool,
    pub(crate) earlier: BTreeMap<String, EarlierMember>,
    pub(crate) new: NewParts,
}

/// `mask` masks a value in place, and says whether it changed anything. With `keep_all`, nothing is
/// left out, but later calls can still refer to this one.
pub(crate) fn abridge(
    (keyring, run): (&Keyring, Uuid),
    known: &Mutex<KnownParts>,
    request: &Map,
    keep_all: bool,
    mask: &dyn Fn(&mut Value) -> bool,
) -> Abridged {
    let key = keyring.tag("sent parts", &[run.as_bytes()]);
    let mut sorter = PartSorter {
        key: Key(std::array::from_fn(|at| u64::from_le_bytes(key.as_chunks().0[at]))),
        known,
        // A request's own `_earlier` must not be overwritten.
        keep_all: keep_all || request.contains_key(EARLIER),
        mask,
        bytes: Vec::new(),
        is_masked: false,
        new: NewParts::new(run, known.lock().version),
    };
    let (mut args, mut kept, mut earlier, mut left_out) = (Map::new(), vec![], BTreeMap::new(), 0);
    for (name, value) in request {
        let repeated = CONVERSATION.into_iter().chain(STANDING).find(|it| it == name);
        let Some(name) = repeated.filter(|_| !value.is_null()) else {
            args.insert(name.clone(), value.clone());
            continue;
        };
        let is_conversation = CONVERSATION.contains(&name);
        let own = match value.as_array().filter(|items| items.iter().all(Value::is_object)) {
            Some(items) => {
                let (own, stretches) = sorter.list(name, items);
                if own.len() < items.len() {
                    left_out += if is_conversation { items.len() - own.len() } else { 0 };
                    earlier.insert(name.to_string(), EarlierMember::List(stretches));
                }
                own.into()
            }
            None => match sorter.part(name, value, None) {
                Ok(own) => own,
                Err(PartPlace(n, _)) => {
                    earlier.insert(name.to_string(), EarlierMember::Same(n));
                    continue;
                }
            },
        };
        // It is masked already, so it only holds its place while the other members are.
        args.insert(name, Value::Null);
        kept.push((name, own));
    }
    let mut args = Value::Object(args);
    let is_masked = mask(&mut args) | sorter.is_masked;
    kept.into_iter().for_each(|(name, own)| args[name] = own);
    if !earlier.is_empty() {
        args[EARLIER] = left_out.into();
    }
    Abridged { args, is_masked, earlier, new: sorter.new.sorted() }
}

/// Tells a request's new parts from those on record.
struct PartSorter<'a> {
    key: Key,
    known: &'a Mutex<KnownParts>,
    keep_all: bool,
    mask: &'a dyn Fn(&mut Value) -> bool,
    bytes: Vec<u8>,
    is_masked: bool,
    new: NewParts,
}

impl PartSorter<'_> {
    /// The items to store, and how the whole list is made up.
    fn list(&mut self, name: &'static str, items: &[Value]) -> (Vec<Value>, Vec<Stretch>) {
        let (mut own, mut stretches) = (Vec::new(), Vec::new());
        for (position, item) in items.iter().enumerate() {
            let part = match position < MAX_ITEMS {
                true => self.part(name, item, Some(own.len())),
                false => Ok(self.masked(item).0),
            };
            match (part.map(|item| own.push(item)), stretches.last_mut()) {
                (Ok(()), Some(Stretch::Own(count))) => *count += 1,
                (Ok(()), _) => stretches.push(Stretch::Own(1)),
                (Err(place), Some(Stretch::Earlier(n, from, count)))
                    if place == PartPlace(*n, *from + *count) =>
                {
                    *count += 1
                }
                (Err(PartPlace(n, from)), _) => stretches.push(Stretch::Earlier(n, from, 1)),
            }
        }
        (own, stretches)
    }

    /// The part as it is to be stored, at `position` if it is an item, or else where it is already.
    ///
    /// A part is known by the digest of its stored form. So one without a secret is found with no
    /// masking, and one that is now masked in another way is stored again.
    fn part(
        &mut self,
        name: &'static str,
        part: &Value,
        position: Option<usize>,
    ) -> Result<Value, PartPlace> {
        let (mut digest, mut place) = self.find(name, part, position.is_some());
        self.leave_out(place)?;
        let (part, is_changed) = self.masked(part);
        if is_changed {
            (digest, place) = self.find(name, &part, position.is_some());
            self.leave_out(place)?;
        }
        if place.is_none() {
            self.new.parts.push((digest, position.unwrap_or_default()));
        }
        Ok(part)
    }

    fn leave_out(&mut self, place: Option<PartPlace>) -> Result<(), PartPlace> {
        self.new.relies_on_list |= place.is_some();
        place.filter(|_| !self.keep_all).map_or(Ok(()), Err)
    }

    fn masked(&mut self, part: &Value) -> (Value, bool) {
        let mut part = part.clone();
        let is_changed = (self.mask)(&mut part);
        self.is_masked |= is_changed;
        (part, is_changed)
    }

    /// Eight bytes are enough for a digest whose key no agent has.
    fn find(
        &mut self,
        name: &'static str,
        part: &Value,
        is_item: bool,
    ) -> (u64, Option<PartPlace>) {
        let item =
            part.as_object().filter(|_| is_item).and_then(Map::identity).map(|it| (name, it));
        let noted = item.as_ref().and_then(|it| self.known.lock().digests.get(it).copied());
        let digest = noted.unwrap_or_else(|| {
            self.bytes.clear();
            write_text(u8::from(is_item), name, &mut self.bytes);
            write_value(part, &mut self.bytes);
            let digest = HighwayHasher::new(self.key).hash64(&self.bytes);
            item.into_iter().for_each(|it| self.known.lock().note_digest(it, digest));
            digest
        });
        (digest, self.known.lock().places.get(&digest).copied())
    }
}

/// Bytes that no other value has. Unlike JSON, they need no escaping.
fn write_value(value: &Value, bytes: &mut Vec<u8>) {
    match value {
        Value::Null => bytes.push(b'0'),
        Value::Bool(it) => bytes.push(if *it { b't' } else { b'f' }),
        Value::Number(number) => write_text(b'#', number.as_str(), bytes),
        Value::String(text) => write_text(b'"', text, bytes),
        Value::Array(items) => {
            bytes.push(b'[');
            items.iter().for_each(|item| write_value(item, bytes));
            bytes.push(b']');
        }
        Value::Object(members) => {
            bytes.push(b'{');
            for (name, member) in members {
                write_text(b':', name, bytes);
                write_value(member, bytes);
            }
            bytes.push(b'}');
        }
    }
}

fn write_text(tag: u8, text: &str, bytes: &mut Vec<u8>) {
    bytes.push(tag);
    bytes.extend(text.as_bytes());
    // No UTF-8 has this byte.
    bytes.push(0xff);
}
