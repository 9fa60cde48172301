//! Lets an auditor who knows a value find the events in which it was masked.

use doorward_content::plain_spelling;
use serde::{Deserialize, Serialize};

use crate::{Keyring, Record};

/// A payload's member `lookup`: keyed digests of its masked values. They go with an erasure, and
/// are salted, so that one who reads payloads cannot match them with each other.
#[derive(Serialize, Deserialize)]
pub(crate) struct Lookup {
    salt: String,
    digests: Vec<String>,
}

impl Lookup {
    /// `None` if nothing was masked. `values` are in their plain spelling.
    pub(super) fn of<'a>(
        keyring: &Keyring,
        salt: impl FnOnce() -> String,
        values: impl ExactSizeIterator<Item = &'a String>,
    ) -> Option<Self> {
        let salt = (values.len() > 0).then(salt)?;
        Some(Self { digests: values.map(|value| digest(keyring, &salt, value)).collect(), salt })
    }
}

fn digest(keyring: &Keyring, salt: &str, value: &str) -> String {
    keyring.fingerprint("masked value", &[salt.as_bytes(), value.as_bytes()])
}

impl Record {
    /// Whether `value`, in any spacing, was masked in this event's payload.
    pub fn masks_value(&self, keyring: &Keyring, value: &str) -> bool {
        let lookup = self.member("lookup").and_then(|it| it.read::<Lookup>().ok());
        lookup.is_some_and(|it| {
            it.digests.contains(&digest(keyring, &it.salt, &plain_spelling(value)))
        })
    }
}
