//! What an event is found by: each text in the event itself, and each value in a call's arguments.
//!
//! A term says nothing of where its value stood, so one index serves every member and every path.
//! It only narrows a search. Whoever searches still tests each event.

use std::borrow::Cow;

use doorward_ledger::{Entry, EventType, Payload};
use twox_hash::XxHash64;

/// A longer text is prose, which nobody looks for by its whole.
const MAX_TEXT_BYTES: usize = 256;
const IN_EVENT: u64 = 1;
const IN_ARGUMENTS: u64 = 2;
const NUMBER: u64 = 3;

/// The hash of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term(pub(crate) u64);

impl Term {
    /// A call with masked values, of which the index knows nothing more.
    const MASKED: Self = Self(0x6d61_736b_6564_0001);
    /// Control acts are of many types. With one term, a list of them reads one shard.
    pub(crate) const CONTROL_ACT: Self = Self(0x636f_6e74_726f_6c02);

    /// Every version of a name has one term.
    fn in_event(text: &[u8]) -> Self {
        let suffix = text.iter().rev().take_while(|it| b"@+0123456789".contains(it)).count();
        let stem = text.len() - suffix;
        let end = text[stem..].iter().position(|&it| it == b'@').map_or(text.len(), |at| stem + at);
        Self(XxHash64::oneshot(IN_EVENT, &text[..end]))
    }

    /// Every spelling of a number has one term, as a number or as text.
    fn in_arguments(text: &[u8]) -> Self {
        let text = text.trim_ascii();
        let may_be_number = text.first().is_some_and(|it| b"+-.0123456789".contains(it));
        let number = may_be_number.then(|| str::from_utf8(text).ok()?.parse::<f64>().ok());
        match number.flatten() {
            Some(number) => Self(XxHash64::oneshot(NUMBER, &(number + 0.0).to_le_bytes())),
            None => Self(XxHash64::oneshot(IN_ARGUMENTS, text)),
        }
    }
}

/// What a matching event is sure to have.
#[derive(Clone, Debug)]
pub enum WantedTerms {
    /// A text in the event, and how JSON spells it.
    Text(Term, Box<memchr::memmem::Finder<'static>>),
    Argument(Term),
    ControlAct,
    /// With none, any event will do.
    All(Vec<WantedTerms>),
    Any(Vec<WantedTerms>),
}

impl WantedTerms {
    pub const ANYTHING: Self = Self::All(Vec::new());

    /// Some member of the event, other than its time and its digest, is this text or a version of it.
    pub fn in_event(text: &str) -> Self {
        let spelt = doorward_value::Value::from(text).to_string();
        let needle = memchr::memmem::Finder::new(&spelt[..spelt.len() - 1]).into_owned();
        Self::Text(Term::in_event(text.as_bytes()), Box::new(needle))
    }

    /// Some argument is this text, or the number, boolean or null that it spells.
    pub fn in_arguments(text: &str) -> Self {
        match text.len() > MAX_TEXT_BYTES {
            true => Self::ANYTHING,
            false => Self::Argument(Term::in_arguments(text.as_bytes())),
        }
    }

    pub fn masked() -> Self {
        Self::Argument(Term::MASKED)
    }

    /// Whether the index can narrow the search at all.
    pub fn narrows(&self) -> bool {
        match self {
            Self::Text(..) | Self::Argument(_) | Self::ControlAct => true,
            Self::All(parts) => parts.iter().any(Self::narrows),
            Self::Any(parts) => parts.iter().all(Self::narrows),
        }
    }

    /// False if `entry` is sure not to match. It is much quicker than parsing the event.
    /// `arguments` is set to whether its payload was looked into.
    pub fn may_match(&self, entry: &Entry, arguments: &mut Option<Vec<Term>>) -> bool {
        match self {
            Self::Text(_, needle) => needle.find(&entry.body).is_some(),
            Self::Argument(term) => arguments
                .get_or_insert_with(|| {
                    let mut terms = Vec::new();
                    argument_terms(entry, &mut |term| terms.push(term));
                    terms
                })
                .contains(term),
            Self::ControlAct => entry.first_text("type").is_some_and(is_control_act),
            Self::All(parts) => parts.iter().all(|part| part.may_match(entry, arguments)),
            Self::Any(parts) => parts.iter().any(|part| part.may_match(entry, arguments)),
        }
    }
}

/// Shows each term of `entry`, some more than once.
pub(crate) fn terms(entry: &Entry, seen: &mut impl FnMut(Term)) {
    let mut is_call = false;
    scalars(&entry.body, |member, text, is_text| match member {
        b"time" | b"digest" => {}
        _ if is_text => {
            is_call |= member == b"type" && text == b"call";
            if member == b"type" && is_control_act(text) {
                seen(Term::CONTROL_ACT);
            }
            seen(Term::in_event(&unescaped(text)));
        }
        _ => {}
    });
    if is_call {
        argument_terms(entry, seen);
    }
}

fn is_control_act(r#type: &[u8]) -> bool {
    EventType::CONTROL_ACTS.iter().any(|it| it.as_str().as_bytes() == r#type)
}

fn argument_terms(entry: &Entry, seen: &mut impl FnMut(Term)) {
    let Payload::Kept { json, .. } = entry.payload() else { return };
    scalars(json, |member, text, is_text| match member {
        b"args" if !is_text => seen(Term::in_arguments(text)),
        // An escape takes at most six bytes for one.
        b"args" if text.len() <= 6 * MAX_TEXT_BYTES => {
            let text = unescaped(text);
            if text.len() <= MAX_TEXT_BYTES {
                seen(Term::in_arguments(&text));
            }
        }
        b"lookup" => seen(Term::MASKED),
        _ => {}
    });
}

/// Shows each value in a JSON object that is no list or object: the top member that it lies under,
/// its spelling without quotes, and whether it is text. Every event passes through here, and a
/// parser would take several times as long.
fn scalars<'a>(json: &'a [u8], mut seen: impl FnMut(&'a [u8], &'a [u8], bool)) {
    let (mut at, mut depth, mut member) = (0, 0, &json[..0]);
    while let Some(&byte) = json.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => {}
            b'"' => {
                loop {
                    let next = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest));
                    let Some(next) = next else { return };
                    at += next + 1;
                    if json[at - 1] == b'"' {
                        break;
                    }
                    at += 1;
                }
                let text = &json[start + 1..at - 1];
                match json[at..].trim_ascii_start().first() {
                    Some(b':') if depth == 1 => member = text,
                    Some(b':') => {}
                    _ => seen(member, text, true),
                }
            }
            _ => {
                at += json[at..].iter().take_while(|it| !matches!(it, b',' | b'}' | b']')).count();
                seen(member, &json[start..at], false);
            }
        }
    }
}

fn unescaped(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\\') {
        return text.into();
    }
    let parsed = serde_json::from_slice::<String>(&[b"\"", text, b"\""].concat());
    parsed.unwrap_or_default().into_bytes().into()
}

#[cfg(test)]
mod tests {
    use doorward_value::{Value, json};
    use proptest::prelude::*;

    use super::*;

    fn leaves(value: &Value) -> Vec<String> {
        match value {
            Value::Array(items) => items.iter().flat_map(leaves).collect(),
            Value::Object(members) => members.values().flat_map(leaves).collect(),
            Value::String(text) => vec![text.clone()],
            other => vec![other.to_string()],
        }
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let text = || "[a-c\"\\\\:,{}\\[\\] \n\u{1}é@1.-]{0,8}";
        let leaf = prop_oneof![
            text().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            any::<Option<bool>>().prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_call_has_a_term_for_each_value_and_no_other(args in any_json(), name in "\\PC{0,9}") {
            let body = json!({"seq": 1, "time": "now", "type": "call", "detail": {"time": [name]}});
            let expected = ["call", &name].map(|it| Term::in_event(it.as_bytes())).into_iter();
            let values = leaves(&args);
            let values = values.iter().map(|it| Term::in_arguments(it.as_bytes()));
            let expected: Vec<_> = expected.chain(values).collect();
            let payload = json!({"masked": true, "args": args, "mandate": ["x"]});
            for payload in [format!("{payload}"), format!("{payload:#}")] {
                let entry = Entry {
                    body: body.to_string().into_bytes().into(),
                    payload: [&[7; 16], payload.as_bytes()].concat().into(),
                    ..Entry::default()
                };
                let mut found = Vec::new();
                terms(&entry, &mut |term| found.push(term));
                prop_assert_eq!(&found, &expected);
                prop_assert!(WantedTerms::in_event(&name).may_match(&entry, &mut None));
            }
        }
    }

    #[test]
    fn spellings_of_one_value_have_one_term() {
        for same in [["7", "7.00"], ["1e3", "1000"], ["-0", "0.0"], [" true", "true"]] {
            let [a, b] = same.map(|it| Term::in_arguments(it.as_bytes()));
            assert_eq!(a, b, "{same:?}");
        }
        assert_eq!(Term::in_event(b"pay@12"), Term::in_event(b"pay"));
        assert_ne!(Term::in_event(b"pay@example.com"), Term::in_event(b"pay"));
    }
}
