//! Finding events by a few words, as people remember them.

use std::ops::BitOr;

use doorward_gate::{Keyring, Record};
use doorward_ledger::Entry;
use doorward_value::Value;
use regex::{Regex, bytes};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

const MAX_WORDS: usize = 16;
const MAX_BYTES: usize = 512;
/// A shorter word would be the start of some id by chance.
const MIN_ID_BYTES: usize = 8;
/// The members of a payload that are searched.
const MEMBERS: [&str; 5] = ["args", "reason", "label", "externalRef", "context"];

/// Such as `acme $1,250 "ticket 44"`. Case does not matter, and a number is found only whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WordSearch {
    text: String,
    words: Vec<SoughtWord>,
}

/// Some of a search's words, one bit for each.
#[derive(Clone, Copy, Default)]
pub(crate) struct WordSet(u32);

impl BitOr for WordSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Debug)]
struct SoughtWord {
    text: String,
    number: Option<Decimal>,
    in_text: Regex,
    /// What the JSON of a match is sure to have, however it spells the rest.
    in_json: bytes::Regex,
}

impl SoughtWord {
    fn new(text: &str) -> Result<Self, regex::Error> {
        let is_digit = |it: char| it.is_ascii_digit();
        let before = if text.starts_with(is_digit) { "(?:^|[^0-9])" } else { "" };
        let after = if text.ends_with(is_digit) { "(?:$|[^0-9])" } else { "" };
        let number = amount(text);
        let whole = number.map(|it| it.abs().trunc().to_string());
        let longest = text.split(|it: char| !it.is_alphanumeric()).max_by_key(|it| it.len());
        let sure = longest.into_iter().chain(whole.as_deref().map(|it| it.trim_start_matches('0')));
        let sure: Vec<_> = sure.chain([r#""lookup":"#]).collect();
        Ok(Self {
            text: text.to_owned(),
            number,
            in_text: Regex::new(&format!("(?i){before}{}{after}", regex::escape(text)))?,
            in_json: bytes::Regex::new(&format!("(?i){}", sure.join("|")))?,
        })
    }

    fn is_in(&self, value: &Value) -> bool {
        let is_number = |text: &str| self.number.is_some() && decimal(text) == self.number;
        match value {
            Value::String(text) => self.in_text.is_match(text) || is_number(text),
            Value::Number(number) => is_number(number.as_str()),
            Value::Array(items) => items.iter().any(|item| self.is_in(item)),
            Value::Object(members) => members.values().any(|member| self.is_in(member)),
            Value::Bool(_) | Value::Null => false,
        }
    }

    fn is_in_event(&self, record: &Record) -> bool {
        let event = &record.event;
        let names = [&event.person, &event.agent, &event.name, &event.rule];
        // The rest of a call's detail is ids and times, in which any digit would be found.
        let mut details = event.detail.iter().filter(|(name, _)| {
            event.run.is_none() || ["approvedBy", "by"].contains(&name.as_str())
        });
        let starts = |id: &str| id.starts_with(&self.text);
        names.into_iter().flatten().any(|name| self.in_text.is_match(name))
            || details.any(|(_, value)| self.is_in(value))
            || MEMBERS.iter().filter_map(|name| record.member(name)).any(|it| self.is_in(it))
            || self.text.len() >= MIN_ID_BYTES
                && (event.text("approval").is_some_and(starts)
                    || event.run.is_some_and(|run| starts(&run.to_string())))
    }
}

fn decimal(text: &str) -> Option<Decimal> {
    let is_plain = text.bytes().all(|byte| b"-.0123456789".contains(&byte));
    is_plain.then(|| Decimal::from_str_exact(text).ok()).flatten()
}

/// A number as people write one, with a currency's sign and with commas between the thousands.
fn amount(word: &str) -> Option<Decimal> {
    let word = word.trim_matches(['$', '€', '£', '¥']);
    let mut groups = word.split('.').next()?.split(',').skip(1);
    groups.all(|group| group.len() == 3).then(|| decimal(&word.replace(',', ""))).flatten()
}

impl WordSearch {
    /// Whether `value` has any of the words.
    pub fn touches(&self, value: &Value) -> bool {
        self.words.iter().any(|word| word.is_in(value))
    }

    fn those(&self, test: impl Fn(&SoughtWord) -> bool) -> WordSet {
        WordSet(self.words.iter().fold(0, |set, word| set << 1 | u32::from(test(word))))
    }

    pub(crate) fn are_all(&self, found: WordSet) -> bool {
        found.0.count_ones() as usize == self.words.len()
    }

    /// With the `keyring`, a masked value is found too, by the whole of it.
    pub(crate) fn found_in(&self, record: &Record, keyring: Option<&Keyring>) -> WordSet {
        let is_masked = |text: &str| keyring.is_some_and(|it| record.masks_value(it, text));
        let is_one_value = is_masked(self.text.trim());
        self.those(|word| is_one_value || word.is_in_event(record) || is_masked(&word.text))
    }

    /// At least those that [`Self::found_in`] gives, without parsing anything.
    pub(crate) fn may_be_in(&self, entry: &Entry) -> WordSet {
        self.those(|word| {
            word.in_json.is_match(&entry.payload) || word.in_json.is_match(&entry.body)
        })
    }
}

impl TryFrom<String> for WordSearch {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Every second piece is between quotes. Phones write curly ones.
        let pieces = text.split(['"', '“', '”']).zip([false, true].into_iter().cycle());
        let words = pieces.flat_map(|(piece, is_quoted)| {
            piece.split(move |it: char| !is_quoted && it.is_whitespace()).map(str::trim)
        });
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        if words.is_empty() || words.len() > MAX_WORDS || text.len() > MAX_BYTES {
            return Err(format!("give 1 to {MAX_WORDS} words, in at most {MAX_BYTES} bytes"));
        }
        let words = words.into_iter().map(SoughtWord::new).collect::<Result<_, _>>();
        Ok(Self { words: words.map_err(|error| error.to_string())?, text })
    }
}

impl From<WordSearch> for String {
    fn from(search: WordSearch) -> Self {
        search.text
    }
}

impl PartialEq for WordSearch {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_found_in_any_case_and_a_number_only_whole() {
        let json = r#"{"to": {"name": "Émile \"Acme\" Ltd", "id": "C-170"}, "amount": 1250.00,
            "fee": "0.50", "note": "a\nb (c)"}"#;
        let entry = Entry { payload: json.as_bytes().into(), ..Entry::default() };
        let finds = |text: &str| {
            let search = WordSearch::try_from(text.to_owned()).unwrap();
            let is_found = search.are_all(search.those(|word| word.is_in(&json.parse().unwrap())));
            assert!(!is_found || search.are_all(search.may_be_in(&entry)), "{text}");
            is_found
        };
        for text in "acme|éMILE ltd|c-170|170|1250|$1,250.0|.5|“b (c)”|acm 1250".split('|') {
            assert!(finds(text), "{text}");
        }
        for text in r#"c-17|250|12,50|amount|acme 7|"ltd acme"|.*"#.split('|') {
            assert!(!finds(text), "{text}");
        }
        for text in [" \"\" ".to_owned(), "a ".repeat(17), "a".repeat(513)] {
            assert!(WordSearch::try_from(text).is_err());
        }
    }
}
