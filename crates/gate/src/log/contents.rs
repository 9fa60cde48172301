//! A payload's JSON. Parsed, it takes up to twenty times its size, and most readers only show it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use doorward_value::Value;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// JSON that is parsed when it is first looked into.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PayloadJson {
    text: Box<RawValue>,
    #[serde(skip)]
    value: OnceLock<Value>,
}

impl PayloadJson {
    pub fn text(&self) -> &str {
        self.text.get()
    }

    pub fn value(&self) -> &Value {
        self.value.get_or_init(|| self.read().unwrap_or_default())
    }

    /// `None` if it is no `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.text()).ok()
    }

    /// The text of each member.
    fn members(&self) -> BTreeMap<String, &str> {
        let members: BTreeMap<_, &RawValue> = serde_json::from_str(self.text()).unwrap_or_default();
        members.into_iter().map(|(name, member)| (name, member.get())).collect()
    }

    /// The text of the member that a timeline shows or, if there is none, of the whole.
    /// Empty if that says nothing.
    pub fn gist(&self) -> &str {
        let members = self.members();
        let main = ["args", "output", "reason", "criteria"].iter().find_map(|it| members.get(*it));
        match main.filter(|_| !members.contains_key("error")).copied().unwrap_or(self.text()) {
            "{}" | "\"\"" => "",
            text => text,
        }
    }
}
