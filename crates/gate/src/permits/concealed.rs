//! Masking credentials that the policy's redactor does not know, such as minted tokens.

use doorward_content::MASK;
use serde_json::Value;

/// Each spelling of some credentials.
#[derive(Default)]
pub struct Concealed(Vec<String>);

impl Concealed {
    pub fn add(&mut self, credential: &str) {
        // Of a header such as `Token abc`, a server may echo the last word alone.
        let secret =
            credential.rsplit(' ').next().filter(|word| word.len() >= 8).unwrap_or(credential);
        // A tool's text often holds JSON, in which the token is escaped.
        let escaped = secret.replace('\\', r"\\").replace('"', r#"\""#);
        for spelling in [escaped.replace('/', r"\/"), escaped, secret.to_owned()] {
            if !self.0.contains(&spelling) {
                self.0.push(spelling);
            }
        }
    }

    pub fn hide_in(&self, value: &mut Value) {
        self.0.iter().for_each(|secret| hide(secret, value));
    }
}

fn hide(secret: &str, value: &mut Value) {
    let text = match value {
        Value::Null | Value::Bool(_) => return,
        Value::Number(number) => number.as_str(),
        Value::String(text) => text.as_str(),
        Value::Array(items) => return items.iter_mut().for_each(|item| hide(secret, item)),
        Value::Object(members) => {
            if members.keys().any(|key| key.contains(secret)) {
                let all = std::mem::take(members).into_iter();
                members.extend(all.map(|(key, value)| (key.replace(secret, MASK), value)));
            }
            return members.values_mut().for_each(|member| hide(secret, member));
        }
    };
    if text.contains(secret) {
        *value = text.replace(secret, MASK).into();
    }
}
