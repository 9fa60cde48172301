//! What each value in a call's arguments is. Whatever is not plainly something else is a target.

use std::borrow::Cow;
use std::sync::LazyLock;

use doorward_value::Value;
use regex::Regex;
use rust_decimal::Decimal;

use crate::data::text::{is_among, words_of};

// By the last word of an argument's name.
pub(super) const TEXTS: &str =
    "text body content message subject title description comment note notes summary reason memo";
const AMOUNTS: &str = "amount price total quantity count cost sum";
const DURATIONS: &str = "duration seconds minutes hours days";
const MAX_KEY_BYTES: usize = 40;

#[derive(Clone, Copy)]
pub(super) enum Part {
    Target,
    Text,
    Amount(Decimal),
}

pub(super) struct Argument<'a> {
    /// The name of the nearest member around it.
    pub key: &'a str,
    /// Its place in a list.
    index: Option<usize>,
    pub value: Cow<'a, str>,
    pub part: Part,
}

impl Argument<'_> {
    /// The name is the agent's text, and a reason cannot be erased.
    pub fn label(&self) -> String {
        let is_word = |it: u8| it.is_ascii_alphabetic() || it == b'_' || it == b'-';
        match (
            (1..=MAX_KEY_BYTES).contains(&self.key.len()) && self.key.bytes().all(is_word),
            self.index,
        ) {
            (true, Some(index)) => format!("`{}[{index}]`", self.key),
            (true, None) => format!("`{}`", self.key),
            (false, _) => "an argument".to_owned(),
        }
    }
}

/// All but the times and switches, which say when and how a call acts, and not on what.
pub(super) fn all(args: &Value) -> impl Iterator<Item = Argument<'_>> {
    within("", None, args)
}

fn within<'a>(
    key: &'a str,
    index: Option<usize>,
    value: &'a Value,
) -> Box<dyn Iterator<Item = Argument<'a>> + 'a> {
    let value = match value {
        Value::Null | Value::Bool(_) => return Box::new(std::iter::empty()),
        Value::Array(items) => {
            return Box::new(
                items.iter().enumerate().flat_map(move |(at, it)| within(key, Some(at), it)),
            );
        }
        Value::Object(members) => {
            return Box::new(members.iter().flat_map(move |(name, member)| {
                // As in `{"shares": {"ann@example.com": true}}`.
                let is_data = name.len() > MAX_KEY_BYTES
                    || !name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
                let target =
                    || Argument { key, index, value: name.as_str().into(), part: Part::Target };
                is_data.then(target).into_iter().chain(within(
                    if is_data { "" } else { name },
                    None,
                    member,
                ))
            }));
        }
        Value::Number(number) => Cow::Owned(number.to_string()),
        Value::String(text) => Cow::Borrowed(text.as_str()),
    };
    Box::new(part(key, &value).map(|part| Argument { key, index, value, part }).into_iter())
}

fn part(key: &str, value: &str) -> Option<Part> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        let clock = r"\d\d?:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:?\d\d)?";
        Regex::new(&format!(r"(?-u)^(\d{{4}}-\d\d-\d\d([ T]{clock})?|{clock})$"))
            .expect("a valid pattern")
    });
    let noun = words_of(key).pop().unwrap_or_default();
    // A place is described in words, where one word would be a path or a region.
    if is_among(&noun, TEXTS) || noun == "location" && value.contains(' ') && !value.contains('/') {
        return (!value.is_empty()).then_some(Part::Text);
    }
    let is_switch = value.len() <= 1 && value.bytes().all(|it| it.is_ascii_alphabetic());
    match value.parse::<Decimal>() {
        Ok(amount) if is_among(&noun, AMOUNTS) => Some(Part::Amount(amount)),
        Ok(_) if is_among(&noun, DURATIONS) => None,
        _ => (!is_switch && !TIME.is_match(value)).then_some(Part::Target),
    }
}
