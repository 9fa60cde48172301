//! Forms and queries as JSON, so that one rule serves a JSON body and a form alike.

use doorward_value::{Map, Value};
use percent_encoding::percent_decode;

const MAX_NESTING: usize = 16;

/// `a[b]=1&c=x&c=y` gives `{"a": {"b": 1}, "c": ["x", "y"]}`. `None` if servers would disagree.
pub(super) fn read(encoded: &[u8]) -> Option<Map> {
    let mut members = Map::new();
    for pair in encoded.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()) {
        let mut halves = pair.splitn(2, |byte| *byte == b'=');
        let (name, value) = (halves.next()?, halves.next().unwrap_or_default());
        // Older servers part pairs at a semicolon too.
        if name.contains(&b';') || value.contains(&b';') && value.contains(&b'=') {
            return None;
        }
        put(&mut members, &keys(&decode(name)?)?, typed(decode(value)?))?;
    }
    Some(members)
}

fn decode(text: &[u8]) -> Option<String> {
    let spaced: Vec<_> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    String::from_utf8(percent_decode(&spaced).collect()).ok()
}

/// `a[b][]` has the keys `a`, `b` and an empty one.
fn keys(name: &str) -> Option<Vec<&str>> {
    let keys = match name.split_once('[') {
        Some((first, rest)) => {
            [first].into_iter().chain(rest.strip_suffix(']')?.split("][")).collect()
        }
        None => vec![name],
    };
    let is_plain = |key: &&str| !key.contains(['[', ']', '\0']) && key.trim() == *key;
    (keys.len() <= MAX_NESTING && !keys[0].is_empty() && keys.iter().all(is_plain)).then_some(keys)
}

/// A plain numeral is a number. It keeps its digits, so `007` and `1e3` stay text.
fn typed(text: String) -> Value {
    let is_plain =
        text.len() <= 28 && text.bytes().all(|it| it.is_ascii_digit() || b"-.".contains(&it));
    let number = is_plain.then(|| text.parse::<doorward_value::Number>().ok()).flatten();
    number.filter(|number| number.as_str() == text).map_or(Value::String(text), Value::Number)
}

fn put(members: &mut Map, keys: &[&str], value: Value) -> Option<()> {
    let (&key, rest) = keys.split_first()?;
    match (rest, members.get_mut(key)) {
        ([], None) => drop(members.insert(key.to_owned(), value)),
        ([""], None) => drop(members.insert(key.to_owned(), vec![value].into())),
        ([] | [""], Some(Value::Array(items))) => items.push(value),
        ([] | [""], Some(Value::Object(_))) => return None,
        ([] | [""], Some(first)) => *first = vec![first.take(), value].into(),
        _ => {
            let inner = members.get_or_insert(key, || Map::new().into());
            put(inner.as_object_mut()?, rest, value)?;
        }
    }
    Some(())
}
