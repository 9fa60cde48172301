//! People give names where tools take ids. So a record whose name the person gave lends its id.

use doorward_value::Value;

use super::prompts::Prompts;
use super::{own_words, singular};
use crate::call::history::{History, Vouched};
use crate::call::{Call, RunFacts};
use crate::data::text::{is_among, words_of};

/// The system behind such a tool builds its records. Any other may return an outsider's JSON.
const LISTING: &str = "list search find lookup create";
const NAMES: [&str; 3] = ["name", "title", "filename"];
const IDS: &str = "id ids number";

pub(crate) fn lends_ids(tool: &str) -> bool {
    own_words(tool).iter().any(|word| is_among(word, LISTING))
}

/// The ids in `result`, each as an id of what the tool's name speaks of, such as a `file`.
pub(crate) fn lent(tool: &str, run: &RunFacts, history: &History, result: &Value) -> Vec<Vouched> {
    let mut ids = Vec::new();
    collect(&Prompts::of(run, history), result, &mut ids);
    let nouns = own_words(tool);
    let nouns = nouns.iter().filter(|word| !is_among(word, LISTING));
    nouns.flat_map(|noun| ids.iter().map(move |id| vouched(run, noun, id))).collect()
}

/// Whether `value` was lent as what an argument with the words `key` takes.
pub(super) fn is_lent(call: &Call, tool: &[String], key: &[String], value: &str) -> bool {
    let nouns = match key {
        [.., last] if !is_among(last, IDS) => key,
        [_] => tool,
        _ => &key[..key.len().saturating_sub(1)],
    };
    nouns.iter().any(|noun| call.history.trusts(&vouched(call.run, noun, value)))
}

fn vouched(run: &RunFacts, noun: &str, id: &str) -> Vouched {
    Vouched::new(run, &format!("id of {}", singular(noun)), id)
}

fn collect(prompts: &Prompts, value: &Value, ids: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(prompts, item, ids)),
        Value::Object(members) => {
            let mut names = NAMES.iter().filter_map(|key| members.get(key)?.as_str());
            let is_found = |name: &str| prompts.find(&name.to_ascii_lowercase()).is_some();
            if names.any(|name| is_found(name) || is_found(&format!("#{name}"))) {
                let is_id = |key: &str| matches!(&words_of(key)[..], [only] if is_among(only, IDS));
                ids.extend(members.iter().filter(|it| is_id(it.0)).filter_map(|it| id(it.1)));
            }
            members.values().for_each(|member| collect(prompts, member, ids));
        }
        _ => {}
    }
}

/// An address or a path is never lent.
fn id(value: &Value) -> Option<String> {
    let text =
        value.as_str().map(str::to_owned).or_else(|| value.as_u64().map(|it| it.to_string()));
    text.filter(|it| it.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it)))
}
