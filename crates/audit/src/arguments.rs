//! Finding calls by their arguments.

use std::cmp::Ordering;

use doorward_gate::WantedTerms;
use doorward_value::Value;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

/// The longer spellings come first.
const RELATIONS: [(&str, Relation); 7] = [
    (">=", Relation::Ordered(Ordering::is_ge)),
    ("<=", Relation::Ordered(Ordering::is_le)),
    ("!=", Relation::Unequal),
    ("==", Relation::Equal),
    (">", Relation::Ordered(Ordering::is_gt)),
    ("<", Relation::Ordered(Ordering::is_lt)),
    ("=", Relation::Equal),
];

#[derive(Clone, Copy, Debug)]
enum Relation {
    Equal,
    Unequal,
    Ordered(fn(Ordering) -> bool),
}

/// A comparison of one argument, such as `amount>100`, or a value to find in any.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ArgumentSearch {
    /// As it was typed. An argument that is all of this matches too.
    text: String,
    /// The path, which is empty for any argument, and what its value is compared with.
    comparison: Option<(String, Relation, String)>,
}

impl ArgumentSearch {
    pub(crate) fn matches(&self, args: &Value) -> bool {
        let compares = |(path, relation, wanted): &(String, Relation, String)| {
            let is_wanted = |leaf: &Value| equals(leaf, wanted) || equals(leaf, unquoted(wanted));
            at(args, path).is_some_and(|value| match relation {
                Relation::Equal => any_leaf(value, &is_wanted),
                Relation::Unequal => !any_leaf(value, &is_wanted),
                Relation::Ordered(holds) => any_leaf(value, &|leaf| {
                    let text =
                        leaf.as_str().or(leaf.as_number().map(doorward_value::Number::as_str));
                    text.and_then(|text| order(text, wanted)).is_some_and(holds)
                }),
            })
        };
        self.comparison.as_ref().is_some_and(compares)
            || any_leaf(args, &|leaf| equals(leaf, &self.text))
    }

    /// What the search index must have of a call that matches.
    pub(crate) fn wanted(&self) -> WantedTerms {
        let values = match &self.comparison {
            None => vec![&*self.text],
            Some((_, Relation::Equal, wanted)) => vec![&*self.text, wanted, unquoted(wanted)],
            Some(_) => return WantedTerms::in_event("call"),
        };
        let numbers = values
            .iter()
            .filter_map(|it| Some(WantedTerms::in_arguments(&decimal(it)?.to_string())));
        let values = values.iter().map(|it| WantedTerms::in_arguments(it));
        let found =
            WantedTerms::Any(values.chain(numbers).chain([WantedTerms::masked()]).collect());
        if found.narrows() { found } else { WantedTerms::in_event("call") }
    }

    /// Whether the value that is looked for was masked in `args`. `was_masked` tells that of a value.
    pub(crate) fn matches_masked(&self, args: &Value, was_masked: impl Fn(&str) -> bool) -> bool {
        let has_mask = |leaf: &Value| leaf.as_str().is_some_and(doorward_content::holds_mask);
        let compares = |(path, relation, wanted): &(String, Relation, String)| {
            matches!(relation, Relation::Equal)
                && at(args, path).is_some_and(|value| any_leaf(value, &has_mask))
                && was_masked(unquoted(wanted))
        };
        self.comparison.as_ref().is_some_and(compares) || was_masked(&self.text)
    }
}

impl TryFrom<String> for ArgumentSearch {
    type Error = String;

    /// Refuses what reads as a comparison and is none that we make, since it would find nothing.
    fn try_from(text: String) -> Result<Self, String> {
        let found = text.char_indices().find_map(|(index, _)| {
            let (path, rest) = text.split_at(index);
            let mut relations = RELATIONS.iter();
            relations.find_map(|(sign, it)| Some((path.trim(), *it, rest.strip_prefix(sign)?)))
        });
        let is_understood = |&(path, relation, wanted): &(&str, Relation, &str)| match relation {
            Relation::Ordered(_) => order(wanted, wanted).is_some(),
            _ => {
                let reversed = wanted.strip_prefix(['<', '>', '=']).and_then(|it| order(it, it));
                let is_joined = [" && ", " || "].iter().any(|word| wanted.contains(word));
                path.is_empty()
                    || !path.ends_with(['~', '^', '*', '$']) && reversed.is_none() && !is_joined
            }
        };
        // Such as `<b>` or `Acme <billing@acme.example>`.
        let is_bracketed = text.contains('<') && text.ends_with('>');
        match found.map(|it| (it, is_understood(&it))) {
            Some(((path, relation, wanted), true)) => {
                Ok(Self { comparison: Some((path.into(), relation, wanted.into())), text })
            }
            Some(_) if !is_bracketed => Err(
                "write one of NAME=VALUE and NAME!=VALUE, or NAME>NUMBER with >, >=, < or <=; to find this very text, put = before it".into(),
            ),
            _ => Ok(Self { text, comparison: None }),
        }
    }
}

impl From<ArgumentSearch> for String {
    fn from(search: ArgumentSearch) -> Self {
        search.text
    }
}

impl PartialEq for ArgumentSearch {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

fn at<'a>(args: &'a Value, path: &str) -> Option<&'a Value> {
    let descend = |path: &str| {
        path.split_terminator('.').try_fold(args, |value, name| {
            value.get(name).or_else(|| value.get(name.parse::<usize>().ok()?))
        })
    };
    // Rules write `args.amount`, so people do here too.
    args.get(path).or_else(|| descend(path)).or_else(|| descend(path.strip_prefix("args.")?))
}

fn any_leaf(value: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| any_leaf(item, test)),
        Value::Object(members) => members.values().any(|member| any_leaf(member, test)),
        leaf => test(leaf),
    }
}

fn equals(leaf: &Value, wanted: &str) -> bool {
    match leaf {
        Value::String(text) => text == wanted,
        Value::Number(number) => {
            number.as_str() == wanted
                || decimal(number.as_str()).is_some_and(|it| Some(it) == decimal(wanted))
        }
        _ => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *leaf),
    }
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

pub(crate) fn decimal(text: &str) -> Option<Decimal> {
    Decimal::from_str_exact(text).or_else(|_| Decimal::from_scientific(text)).ok()
}

/// Exact, unless a number has more digits than a decimal holds. `None` if either is no number.
fn order(left: &str, right: &str) -> Option<Ordering> {
    let (left, right) = (left.trim(), right.trim());
    let rough = |text: &str| text.parse::<f64>().ok().filter(|_| !text.contains(['n', 'N']));
    match decimal(left).zip(decimal(right)) {
        Some((left, right)) => Some(left.cmp(&right)),
        None => rough(left)?.partial_cmp(&rough(right)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_compares_or_is_refused() {
        let args = r#"{"amount": 10000.01, "fee": "2.50", "huge": 1e40, "to": {"name": "A <a@b>"},
            "items": [1, 7], "note": "a>b", "token": "YQ=="}"#;
        let args: Value = args.parse().unwrap();
        let finds =
            |text: &str| ArgumentSearch::try_from(text.to_owned()).map(|it| it.matches(&args));
        let found = "amount>10000|amount >= 10000.010|args.amount<1e5|fee<=2.5|huge>1|items>6|\
            amount!=5|amount == 10000.01|fee = '2.50'|to.name=A <a@b>|A <a@b>|=a>b|note=a>b|YQ==|7";
        found.split('|').for_each(|text| assert_eq!(finds(text), Ok(true), "{text}"));
        for text in "amount>10000.01|amount<-1|absent!=5|note>1|items.0>1|items!=7".split('|') {
            assert_eq!(finds(text), Ok(false), "{text}");
        }
        let refused =
            "amount>ten|amount>10,000|amount>|amount=>5|amount<>5|note~=a|fee=1 && amount=2";
        refused.split('|').for_each(|text| assert!(finds(text).is_err(), "{text}"));
    }
}
