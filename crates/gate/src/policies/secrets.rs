//! The secrets that a policy names.

use doorward_policy::{Policy, Secret};

use crate::{Error, Result};

/// Fails if this process cannot read a secret that `policy` names.
pub fn require_secrets(policy: &Policy) -> Result<()> {
    policy.secrets().try_for_each(|secret| resolve(secret).map(drop))
}

/// The value of a secret that the policy names.
pub fn resolve(secret: &Secret) -> Result<String> {
    let lacking = |place: &str, why: &dyn std::fmt::Display| {
        Error::Invalid(format!("the policy needs a secret from {place}: {why}"))
    };
    let (value, place) = match secret {
        Secret::Plain(text) => return Ok(text.clone()),
        Secret::Env(name) => (
            Ok(std::env::var(name).unwrap_or_default()),
            format!("the environment variable {name}"),
        ),
        Secret::File(path) => (crate::files::read_text(path), format!("the file {path}")),
    };
    match value.map_err(|error| lacking(&place, &error))?.trim() {
        "" => Err(lacking(&place, &"it is absent or empty")),
        value => Ok(value.to_owned()),
    }
}

/// A value such as `x`, `none` or `ollama`, for a service that checks no key. It guards nothing,
/// and masking it would spoil ordinary text.
pub(super) fn is_placeholder(secret: &str) -> bool {
    secret.len() < 5 || secret.len() < 8 && secret.bytes().all(|byte| byte.is_ascii_alphabetic())
}
