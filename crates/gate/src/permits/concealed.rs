//! Masking credentials that the policy's redactor does not know, such as minted tokens.

use doorward_content::MASK;
use doorward_value::Value;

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

    /// Says whether there was anything to hide.
    pub fn hide_in(&self, value: &mut Value) -> bool {
        self.0.iter().fold(false, |any, secret| hide(secret, value) | any)
    }
}

fn hide(secret: &str, value: &mut Value) -> bool {
    let text = match value {
        Value::Null | Value::Bool(_) => return false,
        Value::Number(number) => number.as_str(),
        Value::String(text) => text.as_str(),
        Value::Array(items) => {
            return items.iter_mut().fold(false, |any, it| hide(secret, it) | any);
        }
        Value::Object(members) => {
            let in_keys = members.keys().any(|key| key.contains(secret));
            if in_keys {
                let all = std::mem::take(members).into_iter();
                members.extend(all.map(|(key, value)| (key.replace(secret, MASK), value)));
            }
            return members.values_mut().fold(in_keys, |any, it| hide(secret, it) | any);
        }
    };
    let is_found = text.contains(secret);
    if is_found {
        *value = text.replace(secret, MASK).into();
    }
    is_found
}
