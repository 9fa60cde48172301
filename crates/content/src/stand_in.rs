//! A mask with a name, such as `[REDACTED:1a2b3c4d]`, which can be turned back into its value.

use std::fmt;
use std::ops::Range;

use doorward_value::Value;
use serde::{Deserialize, Serialize};

use super::{MASK, json};

const OPENING: &str = "[REDACTED:";
const DIGITS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StandIn(pub u32);

/// What a stand-in takes the place of.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    /// Exactly as it was written, with any escapes.
    pub text: String,
    /// It was a number in JSON, so its stand-in was put in quotes.
    pub is_number: bool,
    pub reach: Reach,
}

/// Where a masked value may be restored. Where matches overlap, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Personal data.
    AnyTool,
    /// A credential, or a match of a pattern with `restore`: only toward where it came from.
    Source,
    /// It gets the plain mask.
    Nowhere,
}

/// Chooses stand-ins, and so hears of every value that is masked and could be restored.
pub trait Namer: Send + Sync {
    /// `None` gives the plain mask.
    fn name(&self, original: Original) -> Option<StandIn>;

    /// Hears that the plain mask was written.
    fn note_plain_mask(&self) {}
}

impl StandIn {
    pub const BYTES: usize = OPENING.len() + DIGITS + 1;

    /// Each stand-in in the text, with its place.
    pub fn all_in(text: &str) -> impl Iterator<Item = (Range<usize>, Self)> {
        memchr::memchr_iter(b'[', text.as_bytes())
            .filter_map(|at| Some((at..at + Self::BYTES, Self::opening(&text[at..])?)))
    }

    /// Each stand-in in any string or key.
    pub fn all_in_json(value: &Value) -> Vec<Self> {
        let mut all = Vec::new();
        json::any_text(value, &mut |text| {
            all.extend(Self::all_in(text).map(|(_, stand_in)| stand_in));
            false
        });
        all
    }

    fn opening(text: &str) -> Option<Self> {
        let whole = text.get(..Self::BYTES).filter(|it| Self::could_open_with(it.as_bytes()))?;
        u32::from_str_radix(&whole[OPENING.len()..][..DIGITS], 16).ok().map(Self)
    }

    fn could_open_with(text: &[u8]) -> bool {
        text.iter().enumerate().all(|(at, byte)| match OPENING.as_bytes().get(at) {
            Some(expected) => byte == expected,
            None if at + 1 < Self::BYTES => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
            None => *byte == b']',
        })
    }

    /// Where an unfinished stand-in at the end of the text starts, or else the text's length.
    pub(super) fn unfinished_in(text: &str) -> usize {
        let bytes = text.as_bytes();
        let mut starts = bytes.len().saturating_sub(Self::BYTES - 1)..bytes.len();
        starts.find(|&at| Self::could_open_with(&bytes[at..])).unwrap_or(bytes.len())
    }

    /// Whether `part` lies within one stand-in, where a pattern's match would only damage it.
    pub(super) fn surrounds(text: &str, part: &Range<usize>) -> bool {
        (part.end.saturating_sub(Self::BYTES)..=part.start)
            .any(|at| text.get(at..).and_then(Self::opening).is_some())
    }
}

/// Whether the text holds the plain mask or a stand-in.
pub fn holds_mask(text: &str) -> bool {
    text.contains(MASK) || StandIn::all_in(text).next().is_some()
}

/// Whether any string or key holds the plain mask.
pub fn holds_plain_mask(value: &Value) -> bool {
    json::any_text(value, &mut |text| text.contains(MASK))
}

impl Original {
    pub fn is_same_value(&self, other: &Self) -> bool {
        self.text == other.text && self.is_number == other.is_number
    }
}

impl fmt::Display for StandIn {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{OPENING}{:08x}]", self.0)
    }
}

impl fmt::Debug for Original {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Original").field("reach", &self.reach).finish_non_exhaustive()
    }
}
