//! A person's own model provider, as the `models` of a policy.

use doorward_policy::Secret;
use doorward_policy::model::{Api, ModelCredential};
use doorward_value::{Map, Value, json};

use super::Host;
use crate::place::DEFAULT_ADDRESS;

/// The file of a policy that says where a person's coding agents send their model calls.
pub const PROVIDERS_FILE: &str = "doorward.providers.yaml";
const PRICES: &str = include_str!("../../assets/prices.yaml");

const HEADING: &str = "\
# Where coding agents send their model calls, with list prices in US dollars for a million tokens.
# `doorward init` writes this file for hooks alone. `doorward claude` and `doorward codex` make their
# own in its place, from your environment.";

#[derive(Default)]
pub struct OwnProvider {
    /// Absent for the maker's own.
    pub url: Option<String>,
    pub credential: Option<ModelCredential>,
    pub headers: Vec<(String, Secret)>,
    pub is_subscription: bool,
}

impl OwnProvider {
    /// The same provider, for a host that sends its credential itself.
    pub fn with_callers_key(own: Option<&Self>) -> Self {
        // A variable that leads to the gate already would have it call itself.
        let url = own.and_then(|it| it.url.clone()).filter(|url| !url.contains(DEFAULT_ADDRESS));
        Self { url, credential: Some(ModelCredential::Caller), ..Self::default() }
    }

    /// The text of [`PROVIDERS_FILE`], with every model of `host`. Other hosts' stay as they were `before`.
    pub fn file(&self, host: Host, before: &str) -> String {
        let api = host.about().api;
        let (entry, own) = (self.entry(api), format!("{{api: {}", api.as_str()));
        let others = before.lines().filter(|line| line.contains("{api: ") && !line.contains(&own));
        let mut lines: Vec<_> = others.map(str::to_owned).collect();
        lines.push(format!("    - {{{entry}}}"));
        lines.extend(
            prices(api).map(|(name, price)| format!("  {name}: {{{entry}, price: {price}}}")),
        );
        // The list under "*" is indented further, so it comes first.
        lines.sort();
        format!("{HEADING}\nmodels:\n  \"*\":\n{}\n", lines.join("\n"))
    }

    /// The headers that carry its credential, each with what stands before its secret.
    pub fn headers(self, api: Api) -> Vec<(String, &'static str, Secret)> {
        let credential = match (self.credential, api) {
            (Some(ModelCredential::Key(key)), Api::Anthropic) => {
                Some(("x-api-key".into(), "", key))
            }
            (Some(ModelCredential::Key(token) | ModelCredential::Bearer(token)), _) => {
                Some(("authorization".into(), "Bearer ", token))
            }
            _ => None,
        };
        self.headers.into_iter().map(|(name, value)| (name, "", value)).chain(credential).collect()
    }

    fn entry(&self, api: Api) -> String {
        let mut entry = format!("api: {}", api.as_str());
        entry.extend(self.url.iter().map(|url| format!(", url: {}", json!(url))));
        entry.extend(self.credential.iter().map(|credential| match credential {
            ModelCredential::Key(secret) => format!(", key: {}", written(secret)),
            ModelCredential::Bearer(secret) => format!(", bearer: {}", written(secret)),
            ModelCredential::Caller => ", key: caller".into(),
        }));
        let headers = self.headers.iter().map(|(name, value)| (name.clone(), written(value)));
        let headers: Map = headers.collect();
        entry.extend((!headers.is_empty()).then(|| format!(", headers: {}", json!(headers))));
        entry
    }
}

/// Each pattern and its price, as they are written.
fn prices(api: Api) -> impl Iterator<Item = (&'static str, &'static str)> {
    let section =
        PRICES.lines().skip_while(move |line| line.strip_suffix(':') != Some(api.as_str()));
    section.skip(1).map_while(|line| line.strip_prefix("  ")?.split_once(": "))
}

fn written(secret: &Secret) -> Value {
    match secret {
        Secret::Plain(text) => json!(text),
        Secret::Env(name) => json!({"env": name}),
        Secret::File(file) => json!({"file": file}),
        Secret::Member { file, member } => json!({"file": file, "member": member}),
    }
}
