//! Finds the text in an event's delta, whether or not a format here names its field.

use doorward_value::{Map, Value};

/// Such a member says something about the text, and comes whole. It is masked event by event.
const LABELS: [&str; 17] = [
    "type",
    "id",
    "role",
    "name",
    "format",
    "status",
    "channel",
    "phase",
    "model",
    "url",
    "title",
    "signature",
    "data",
    "encrypted_content",
    "stop_reason",
    "stop_sequence",
    "obfuscation",
];
const LABEL_ENDINGS: [&str; 4] = ["_id", "_type", "_url", "_signature"];
/// Each of these comes whole too.
const WHOLE: [&str; 5] = ["annotations", "citation", "images", "container", "stop_details"];
/// In an item of a list that has no `index`, only these are taken to go on in the next event.
const TEXTS: [&str; 4] = ["text", "content", "summary", "thinking"];
const MAX_DEPTH: usize = 6;

/// A string that may be continued by the next event.
pub(super) struct Leaf {
    /// A JSON pointer to it.
    pub pointer: String,
    /// The same, with each item's `index` in place of its position.
    pub field: String,
}

pub(super) fn leaves(delta: &Value) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    collect(delta, Leaf { pointer: String::new(), field: String::new() }, true, &mut leaves);
    leaves
}

fn collect(value: &Value, here: Leaf, is_placed: bool, leaves: &mut Vec<Leaf>) {
    let below = |pointer: &str, field: &str| Leaf {
        pointer: format!("{}/{pointer}", here.pointer),
        field: format!("{}/{field}", here.field),
    };
    match value {
        Value::String(_) => leaves.push(here),
        _ if here.pointer.matches('/').count() == MAX_DEPTH => {}
        Value::Array(items) => {
            for (position, item) in items.iter().enumerate().filter(|(_, it)| it.is_object()) {
                let index = item["index"].as_u64();
                let field = index.unwrap_or(position as u64).to_string();
                // Some providers give their tool calls no index.
                let is_placed = index.is_some() || here.pointer == "/tool_calls";
                collect(item, below(&position.to_string(), &field), is_placed, leaves);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                let key = key.as_str();
                let is_label =
                    LABELS.contains(&key) || LABEL_ENDINGS.iter().any(|it| key.ends_with(it));
                if !(is_label && member.is_string() || WHOLE.contains(&key))
                    && (is_placed || TEXTS.contains(&key))
                {
                    let key = key.replace('~', "~0").replace('/', "~1");
                    collect(member, below(&key, &key), is_placed, leaves);
                }
            }
        }
        _ => {}
    }
}

/// `delta` with nothing but the way to `pointer` and what tells the items on it apart, and the
/// pointer within that.
pub(super) fn skeleton(delta: &Value, pointer: &str) -> (Value, String) {
    let Some(path) = pointer.strip_prefix('/') else { return ("".into(), String::new()) };
    let (step, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let (inner, below) = skeleton(delta.pointer(&format!("/{step}")).unwrap_or(&Value::Null), rest);
    if delta.is_array() {
        return (vec![inner].into(), format!("/0{below}"));
    }
    let marks =
        ["type", "index"].into_iter().filter_map(|key| Some((key, delta.get(key)?.clone())));
    let mut members: Map = marks.collect();
    members.insert(step.replace("~1", "/").replace("~0", "~"), inner);
    (members.into(), format!("/{step}{below}"))
}
