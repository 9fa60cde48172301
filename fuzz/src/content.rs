//! JSON, and what is looked for in arguments and results.

use std::sync::{Arc, LazyLock};

use doorward_content::{Pattern, Redactor, Stream};
use doorward_value::{Value, json};

use crate::provenance::{has_token, links};
use crate::texts;

/// No part of it is in the mask, or in an escape.
pub const SECRET: &str = "qz7-kq9";

pub static REDACTOR: LazyLock<Arc<Redactor>> = LazyLock::new(|| {
    let patterns = [Pattern::literal("nightjar"), Pattern::regex(r"\bé\d{4}\b|^top$")];
    Arc::new(Redactor::new(&patterns.map(Result::unwrap), &[SECRET]).unwrap())
});

/// What the strict reader accepts, serde_json reads the same, and it can be written and read again.
pub fn strict_json(input: &[u8]) -> Option<()> {
    let value = json::parse(input).ok()?;
    assert_eq!(Value::from(serde_json::from_slice::<serde_json::Value>(input).unwrap()), value);
    assert_eq!(json::parse(json::canonical(&value).as_bytes()).unwrap(), value);
    let text = str::from_utf8(input).unwrap();
    assert_eq!(crate::model::respell(text, &value), text);
    Some(())
}

/// A stream is masked as the whole text is, and whatever the pattern alone finds is masked.
pub fn text(input: &[u8]) -> Option<()> {
    let [first, second, regex] = texts(input)?;
    let (whole, pattern) = ([first, second].concat(), Pattern::regex(regex).ok());
    let redactor = match &pattern {
        Some(pattern) => Arc::new(Redactor::new(std::slice::from_ref(pattern), &[SECRET]).ok()?),
        None => REDACTOR.clone(),
    };
    let (masked, mut stream) = (redactor.mask(&whole), Stream::new(redactor.clone()));
    assert!(!masked.contains(SECRET));
    assert!(redactor.finds(&whole) || masked == whole);
    assert!(redactor.finds(&whole) || !pattern.is_some_and(|it| it.found_in(&whole)));
    for pieces in [vec![first, second], whole.split_inclusive(|_| true).collect()] {
        let streamed: String = pieces.into_iter().map(|piece| stream.push(piece)).collect();
        assert_eq!(streamed + &stream.finish(), masked);
    }
    Some(())
}

/// Finding and masking agree, no secret is left, and JSON inside a string stays JSON.
pub fn in_json(input: &[u8]) -> Option<()> {
    let plain = json::parse(input).ok()?;
    for value in [plain, str::from_utf8(input).ok()?.into()] {
        let mut masked = value.clone();
        let changed = REDACTOR.mask_json(&mut masked);
        assert_eq!((changed, changed), (REDACTOR.finds_in_json(&value), masked != value));
        assert!(!masked.to_string().contains(SECRET));
        let inner = |value: &Value| serde_json::from_str::<Value>(value.as_str()?).ok();
        if inner(&value).is_some_and(|it| it.is_object() || it.is_array()) {
            assert!(!inner(&masked).expect("it stays JSON").to_string().contains(SECRET));
        }
    }
    Some(())
}

/// A token is part of its text, and a link is found again when it stands alone.
pub fn tokens_and_links(input: &[u8]) -> Option<()> {
    let [text, value] = texts(input)?;
    assert!(!has_token(text, value) || text.contains(value));
    assert_eq!(has_token(value, value), value.contains(char::is_alphanumeric));
    links(text).for_each(|link| assert!(links(link).eq([link])));
    Some(())
}
