//! Says why a value does not fit a schema, in the schema's words alone.
//!
//! A refusal's reason can never be erased, and a key may be as private as a value.

use std::collections::HashSet;

use doorward_value::{Key, Value};
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;

use crate::syntax::mistake::{quoted, shortened};

#[derive(Debug)]
pub(super) struct Wording {
    schema: Value,
    /// Every key that is written anywhere in the schema.
    keys: HashSet<Key>,
}

impl Wording {
    pub fn of(schema: &Value) -> Self {
        let (mut keys, mut unread) = (HashSet::new(), vec![schema]);
        while let Some(part) = unread.pop() {
            unread.extend(part.as_array().into_iter().flatten());
            for (key, member) in part.as_object().into_iter().flatten() {
                keys.insert(key.clone());
                unread.push(member);
            }
        }
        Self { schema: schema.clone(), keys }
    }

    /// `error` was found in `value`, which is called `name`.
    pub fn explain(&self, error: &ValidationError, name: &str, value: &Value) -> String {
        let place = format!("`{name}{}`", self.path(error.instance_path().as_str(), value));
        let why = match error.kind() {
            Kind::AdditionalProperties { .. } | Kind::UnevaluatedProperties { .. } => {
                let listed = self.members_beside(error.schema_path().as_str());
                format!("{place} has a member that the schema does not list{listed}")
            }
            Kind::PropertyNames { error } => {
                error.masked_with(format!("the name of a member of {place}")).to_string()
            }
            _ => error.masked_with(place).to_string(),
        };
        shortened(&why, 300)
    }

    /// A JSON pointer into `value`, with dots, and with `*` for each key that is not the schema's.
    fn path(&self, pointer: &str, mut value: &Value) -> String {
        let mut path = String::new();
        for step in pointer.split('/').skip(1) {
            let key = step.replace("~1", "/").replace("~0", "~");
            path.push('.');
            path.push_str(if value.is_array() || self.keys.contains(&*key) { &key } else { "*" });
            value = value.pointer(&format!("/{step}")).unwrap_or(&Value::Null);
        }
        path
    }

    /// What is listed under `properties` beside the keyword at `pointer`.
    fn members_beside(&self, pointer: &str) -> String {
        let parent = pointer.rsplit_once('/').and_then(|(parent, _)| self.schema.pointer(parent));
        let members = parent.and_then(|parent| parent["properties"].as_object());
        let names: Vec<_> = members.into_iter().flatten().map(|(name, _)| quoted(name)).collect();
        if names.is_empty() { String::new() } else { format!("; it lists {}", names.join(", ")) }
    }
}
