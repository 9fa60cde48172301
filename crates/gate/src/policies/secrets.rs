//! The secrets that a policy names.

use std::collections::BTreeMap;
use std::io;

use base64::prelude::*;
use doorward_policy::{Policy, Secret};
use doorward_value::{Value, json};
use parking_lot::RwLock;

use crate::files::{at_home, read_text};
use crate::{Error, Result};

static PROVIDED: RwLock<BTreeMap<String, String>> = RwLock::new(BTreeMap::new());

/// Has this process take `value` for the variable `name`, which no other program can then read.
pub fn provide_secret(name: &str, value: &str) -> Secret {
    PROVIDED.write().insert(name.into(), value.into());
    Secret::Env(name.into())
}

/// Fails if this process cannot read or use a secret that `policy` names.
pub fn require_secrets(policy: &Policy) -> Result<()> {
    policy.secrets().try_for_each(|secret| resolve(secret).map(drop))?;
    require_usable_webhooks(policy)
}

/// Passes over a secret that this process lacks, as a command may where its server has it.
pub(super) fn require_usable_webhooks(policy: &Policy) -> Result<()> {
    let signing = policy.settings().notify.iter().flat_map(|target| &target.secret);
    signing.filter(|it| resolve(it).is_ok()).try_for_each(|it| webhook_key(it).map(drop))
}

/// The key in a webhook's secret, as Standard Webhooks' libraries read it: base64, with or without
/// `whsec_` before it.
pub fn webhook_key(secret: &Secret) -> Result<Vec<u8>> {
    let text = resolve(secret)?;
    let encoded = text.strip_prefix("whsec_").unwrap_or(&text).trim_end_matches('=');
    BASE64_STANDARD_NO_PAD.decode(encoded).ok().filter(|key| !key.is_empty()).ok_or_else(|| {
        let (Secret::Env(place)
        | Secret::File(place)
        | Secret::Plain(place)
        | Secret::Member { file: place, .. }) = secret;
        Error::Invalid(format!(
            "the webhook's secret in {place} is not `whsec_` and base64; make one with \
             `echo whsec_$(openssl rand -base64 32)`"
        ))
    })
}

/// The value of a secret that the policy names.
pub fn resolve(secret: &Secret) -> Result<String> {
    let lacking = |place: &str, why: &dyn std::fmt::Display| {
        Error::Invalid(format!("the policy needs a secret from {place}: {why}"))
    };
    let (value, place) = match secret {
        Secret::Plain(text) => return Ok(text.clone()),
        Secret::Env(name) => (
            Ok(PROVIDED.read().get(name).cloned().or(std::env::var(name).ok()).unwrap_or_default()),
            format!("the environment variable {name}"),
        ),
        Secret::File(path) => (read_text(at_home(path)), format!("the file {path}")),
        Secret::Member { file, member } => (
            read_text(at_home(file)).and_then(|json| member_of(&json, member)),
            format!("`{member}` in the file {file}"),
        ),
    };
    match value.map_err(|error| lacking(&place, &error))?.trim() {
        "" => Err(lacking(&place, &"it is absent or empty")),
        value => Ok(value.to_owned()),
    }
}

/// No error quotes the file, which holds secrets.
fn member_of(json: &str, member: &str) -> io::Result<String> {
    let whole =
        json::parse(json.as_bytes()).map_err(|_| io::Error::other("the file is not JSON"))?;
    match member.split('.').fold(&whole, |value, key| &value[key]) {
        Value::String(text) => Ok(text.clone()),
        Value::Null => Ok(String::new()),
        _ => Err(io::Error::other("it is not a string")),
    }
}

/// A value such as `x`, `none` or `ollama`, for a service that checks no key. It guards nothing,
/// and masking it would spoil ordinary text.
pub(super) fn is_placeholder(secret: &str) -> bool {
    secret.len() < 5 || secret.len() < 8 && secret.bytes().all(|byte| byte.is_ascii_alphabetic())
}
