//! How one definition differs from another, for a person to read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One member of a definition that was added, removed or changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// The keys that lead to it, with dots between them.
    pub path: String,
    /// As JSON text. Absent if the member is new.
    pub before: Option<String>,
    /// As JSON text. Absent if the member has gone.
    pub after: Option<String>,
}

/// With nothing `before`, each member is a difference.
pub(super) fn between(before: Option<&Value>, after: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    collect(&[], Some(before.unwrap_or(&Map::new().into())), Some(after), &mut found);
    found
}

fn collect(
    path: &[&str],
    before: Option<&Value>,
    after: Option<&Value>,
    found: &mut Vec<Difference>,
) {
    if let (Some(Value::Object(old)), Some(Value::Object(new))) = (before, after) {
        for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
            collect(&[path, &[key]].concat(), old.get(key), new.get(key), found);
        }
    } else if before != after {
        let [before, after] = [before, after].map(|value| value.map(Value::to_string));
        found.push(Difference { path: path.join("."), before, after });
    }
}
