//! When two definitions of a tool are the same.

use doorward_ledger::Hash;
use doorward_value::{Value, json};

/// Puts in order the lists that JSON Schema reads as sets. Many servers write them from a hash set.
fn sort_sets(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(sort_sets),
        Value::Object(members) => {
            for (key, value) in members {
                match (key.as_str(), value) {
                    ("required" | "enum", Value::Array(set)) => {
                        set.sort_by_cached_key(json::canonical)
                    }
                    (_, value) => sort_sets(value),
                }
            }
        }
        _ => {}
    }
}

pub(super) fn digest_of(server: &str, mut definition: Value) -> String {
    let members = definition.as_object_mut().into_iter().flatten();
    members
        .filter(|(key, _)| matches!(key.as_str(), "inputSchema" | "outputSchema"))
        .for_each(|(_, it)| sort_sets(it));
    let digest = Hash::of(&[server.as_bytes(), b"\n", json::canonical(&definition).as_bytes()]);
    hex::encode(&digest.0[..16])
}
