//! Strings that may themselves hold JSON, such as a file or a tool's answer.
//!
//! Matches are looked for in each decoded layer, and masked where they are written. So every other
//! byte stays, and a stand-in can be turned back in any excerpt of the string.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::json::Search;
use super::scalar::{Scalar, escaped, is_json, opens_like_json, scalars};
use super::spans::{self, Span, Spans};
use super::{MASK, Reach, Redactor, holds_mask};

/// How many layers of JSON inside strings are decoded. Each costs a pass over the text.
const MAX_LAYERS: usize = 8;

struct Edit {
    place: Range<usize>,
    change: Rewrite,
}

enum Rewrite {
    Mask {
        reach: Reach,
        is_number: bool,
    },
    /// A quote around a masked number, or the number that keeps a masked key apart.
    Insert(String),
}

pub fn found_in(search: &impl Search, key: &str, text: &str) -> bool {
    found_in_layers(search, key, text, MAX_LAYERS)
}

fn found_in_layers(search: &impl Search, key: &str, text: &str, layers: usize) -> bool {
    search.finds(key, text)
        || layers > 0
            && opens_like_json(text)
            && may_read_differently(search, text)
            && is_json(text)
            && scalars(text).any(|it| found_in_layers(search, "", &it.decode(), layers - 1))
}

pub fn mask<'a>(redactor: &Redactor, key: &str, text: &'a str) -> Cow<'a, str> {
    let edits = edits(redactor, text, redactor.spans(key, text), MAX_LAYERS);
    if edits.is_empty() {
        return Cow::Borrowed(text);
    }
    Cow::Owned(apply(text, &edits, |output, value, is_number, reach| {
        redactor.write_mask(output, value, is_number, reach);
    }))
}

fn apply(text: &str, edits: &[Edit], mask: impl Fn(&mut String, &str, bool, Reach)) -> String {
    let (mut output, mut copied) = (String::with_capacity(text.len()), 0);
    for Edit { place, change } in edits {
        output += &text[copied..place.start];
        match change {
            Rewrite::Mask { reach, is_number } => {
                mask(&mut output, &text[place.clone()], *is_number, *reach);
            }
            Rewrite::Insert(inserted) => output += inserted,
        }
        copied = place.end;
    }
    output + &text[copied..]
}

/// `spans` is what matched in this layer and those around it, where a match can span several scalars.
fn edits(redactor: &Redactor, text: &str, spans: Vec<Span>, layers: usize) -> Vec<Edit> {
    let look_inside = layers > 0
        && opens_like_json(text)
        && (!spans.is_empty() || may_read_differently(redactor, text))
        && is_json(text);
    if !look_inside {
        return spans.into_iter().map(|span| Edit::mask(span, false)).collect();
    }

    let (mut all, mut names) = (Vec::new(), None);
    for scalar in scalars(text) {
        let decoded = scalar.decode();
        let (mut found, mut inward) = (Spans::default(), scalar.align(&decoded));
        found.extend(redactor.spans("", &decoded));
        for span in spans::within(&spans, scalar.content.clone()).filter(|it| !it.place.is_empty())
        {
            found.add(inward.decoded_place(span.place), span.reach);
        }
        if !scalar.is_string() {
            all.extend(number_edits(scalar.place, found.into_merged()));
            continue;
        }
        let mut inner = edits(redactor, &decoded, found.into_merged(), layers - 1);
        if scalar.is_key() && !inner.is_empty() {
            let keys = || scalars(text).filter(Scalar::is_key).map(|key| key.decode());
            let names = names.get_or_insert_with(|| KeyNames::beside(keys()));
            // Stand-ins differ as their values do.
            let masked = apply(&decoded, &inner, |output, value, _, reach| {
                *output += if reach == Reach::Nowhere { MASK } else { value };
            });
            let number = names.rename(&decoded, masked.clone()).split_off(masked.len());
            inner.push(Edit::insert(decoded.len(), &number));
        }
        let (start, mut outward) = (scalar.content.start, scalar.align(&decoded));
        for Edit { place, mut change } in inner {
            if let Rewrite::Insert(inserted) = &mut change {
                *inserted = escaped(inserted);
            }
            let place = outward.written_place(place);
            all.push(Edit { place: start + place.start..start + place.end, change });
        }
    }
    all
}

/// A masked number becomes a string. A stand-in takes the place of the whole number.
fn number_edits(number: Range<usize>, spans: Vec<Span>) -> Vec<Edit> {
    let Range { start, end } = number;
    let mut edits = match spans.iter().map(|span| span.reach).max() {
        None => return Vec::new(),
        Some(Reach::Nowhere) => {
            let placed = |it: Range<usize>| start + it.start..start + it.end;
            let plain = |it: Span| Span { place: placed(it.place), reach: Reach::Nowhere };
            spans.into_iter().map(|span| Edit::mask(plain(span), false)).collect()
        }
        Some(reach) => vec![Edit::mask(Span { place: number, reach }, true)],
    };
    edits.insert(0, Edit::insert(start, "\""));
    edits.push(Edit::insert(end, "\""));
    edits
}

impl Edit {
    fn mask(Span { place, reach }: Span, is_number: bool) -> Self {
        Self { place, change: Rewrite::Mask { reach, is_number } }
    }

    fn insert(at: usize, text: &str) -> Self {
        Self { place: at..at, change: Rewrite::Insert(text.to_owned()) }
    }
}

/// Whether a scalar could match although the JSON text around it does not.
fn may_read_differently(search: &impl Search, text: &str) -> bool {
    search.is_anchored() || text.contains('\\')
}

/// Keeps keys that differed before masking different after it.
pub struct KeyNames {
    taken: HashSet<String>,
    given: HashMap<String, String>,
    last_number: usize,
}

impl KeyNames {
    pub fn beside(keys: impl Iterator<Item = impl AsRef<str>>) -> Self {
        let taken = keys.filter(|key| holds_mask(key.as_ref()));
        let taken = taken.map(|key| key.as_ref().to_owned()).collect();
        Self { taken, given: HashMap::new(), last_number: 1 }
    }

    pub fn rename(&mut self, key: &str, masked: String) -> String {
        let name = self.given.entry(key.to_owned()).or_insert_with(|| {
            let mut name = masked.clone();
            while !self.taken.insert(name.clone()) {
                self.last_number += 1;
                name = format!("{masked} ({})", self.last_number);
            }
            name
        });
        name.clone()
    }
}
