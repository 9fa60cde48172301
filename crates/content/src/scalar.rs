//! The keys, strings and numbers of JSON text, each with its place.
//!
//! Such text is edited scalar by scalar. Parsing it to a value and back would lose its layout, and
//! hide all but one of any repeated keys.

use std::borrow::Cow;
use std::iter;
use std::ops::Range;

use doorward_value::Value;
use serde::de::IgnoredAny;

/// Lets `edit` change each scalar of JSON text, and keeps the rest as it is written. `edit` gets the
/// latest key too, and says whether it changed the scalar. `None` if the text is not JSON.
pub fn rewrite_json_text(
    json: &str,
    mut edit: impl FnMut(&str, &mut Value) -> bool,
) -> Option<Cow<'_, str>> {
    if !is_json(json) {
        return None;
    }
    let (mut output, mut copied, mut key) = (String::new(), 0, Cow::Borrowed(""));
    for scalar in scalars(json) {
        let decoded = scalar.decode();
        let mut value = match scalar.is_string() {
            true => Value::from(&*decoded),
            false => decoded.parse().unwrap_or_default(),
        };
        if edit(if scalar.is_key() { "" } else { &key }, &mut value) {
            if scalar.is_key() && !value.is_string() {
                value = value.to_string().into();
            }
            output.extend([&json[copied..scalar.place.start], &value.to_string()]);
            copied = scalar.place.end;
        }
        if scalar.is_key() {
            key = decoded;
        }
    }
    Some(if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(output + &json[copied..]) })
}

/// Puts U+FFFD for each half of a surrogate pair, which JavaScript writes when it cuts text short.
pub fn without_half_characters(json: &[u8]) -> Cow<'_, [u8]> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut from) = (Cow::Borrowed(json), 0);
    while let Some(found) = json.get(from..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        let at = from + found;
        from = at + 2;
        match unit(at) {
            Some(0xd800..0xdc00) if matches!(unit(at + 6), Some(0xdc00..0xe000)) => from = at + 12,
            Some(0xd800..0xe000) => mended.to_mut()[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
    }
    mended
}

pub fn opens_like_json(text: &str) -> bool {
    text.trim_ascii_start().starts_with(['{', '[', '"'])
}

/// Whether the text is one object, array or string.
pub fn is_json(text: &str) -> bool {
    opens_like_json(text) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The text as it is written between the quotes of a JSON string.
pub fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// A key, string, number, boolean or null in valid JSON.
pub struct Scalar<'a> {
    json: &'a str,
    pub place: Range<usize>,
    /// The place, less any quotes.
    pub content: Range<usize>,
}

pub fn scalars(json: &str) -> impl Iterator<Item = Scalar<'_>> {
    let bytes = json.as_bytes();
    let is_punctuation = |byte: &u8| byte.is_ascii_whitespace() || b"{}[]:,".contains(byte);
    let mut end = 0;
    iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(|byte| !is_punctuation(byte))?;
        if bytes[start] != b'"' {
            end = start + bytes[start..].iter().position(is_punctuation)?;
            return Some(Scalar { json, place: start..end, content: start..end });
        }
        end = start + 1;
        while bytes[end] != b'"' {
            end += if bytes[end] == b'\\' { 2 } else { 1 };
        }
        end += 1;
        Some(Scalar { json, place: start..end, content: start + 1..end - 1 })
    })
}

impl<'a> Scalar<'a> {
    pub fn is_key(&self) -> bool {
        self.json[self.place.end..].trim_ascii_start().starts_with(':')
    }

    pub fn is_string(&self) -> bool {
        self.place != self.content
    }

    /// Half a surrogate pair becomes U+FFFD.
    pub fn decode(&self) -> Cow<'a, str> {
        let written = &self.json[self.content.clone()];
        if !written.contains('\\') {
            return Cow::Borrowed(written);
        }
        let quoted = &self.json[self.place.clone()];
        let mended = |_| serde_json::from_slice(&without_half_characters(quoted.as_bytes()));
        serde_json::from_str(quoted).or_else(mended).map_or(written.into(), Cow::Owned)
    }

    /// A walk through the scalar as it is written and as `decoded`, side by side.
    pub fn align<'b>(&self, decoded: &'b str) -> Alignment<'b>
    where
        'a: 'b,
    {
        let written = &self.json.as_bytes()[self.content.clone()];
        Alignment { written, decoded, written_at: 0, decoded_at: 0 }
    }
}

/// Carries places between a string's two spellings. They must be asked for in order.
pub struct Alignment<'a> {
    written: &'a [u8],
    decoded: &'a str,
    written_at: usize,
    decoded_at: usize,
}

impl Alignment<'_> {
    pub fn written_place(&mut self, place: Range<usize>) -> Range<usize> {
        if self.written.len() == self.decoded.len() {
            return place;
        }
        let [start, end] = [place.start, place.end].map(|at| {
            while self.decoded_at < at && self.step().is_some() {}
            self.written_at
        });
        start..end
    }

    /// Widens the place to whole escapes.
    pub fn decoded_place(&mut self, place: Range<usize>) -> Range<usize> {
        if self.written.len() == self.decoded.len() {
            return place;
        }
        let mut start = self.decoded.floor_char_boundary(self.decoded_at.saturating_sub(1));
        while self.written_at <= place.start {
            start = self.decoded_at;
            self.step().expect("the place is within the string");
        }
        while self.written_at < place.end && self.step().is_some() {}
        start..self.decoded_at
    }

    fn step(&mut self) -> Option<()> {
        let letter = self.decoded[self.decoded_at..].chars().next()?;
        self.decoded_at += letter.len_utf8();
        self.written_at += match self.written[self.written_at..] {
            [b'\\', b'u', ..] => 6 * letter.len_utf16(),
            [b'\\', ..] => 2,
            _ => letter.len_utf8(),
        };
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::without_half_characters;

    #[test]
    fn every_short_run_of_escapes_reads_as_lossy_utf16_does() {
        let parts = [(r"\ud83d", "\u{1}"), (r"\uDE00", "\u{2}"), (r"\\", "\\"), ("ud83d", "ud83d")];
        for number in 0..4_usize.pow(5) {
            let chosen = (0..5).map(|place| parts[number / 4_usize.pow(place) % 4]);
            let (written, meant): (String, String) = chosen.unzip();
            let unit = |it| [0xd83d, 0xde00].get(usize::from(it) - 1).copied().unwrap_or(it);
            let units: Vec<u16> = meant.encode_utf16().map(unit).collect();
            let json = format!("\"{written}\"");
            let read: String =
                serde_json::from_slice(&without_half_characters(json.as_bytes())).unwrap();
            assert_eq!(read, String::from_utf16_lossy(&units), "{json}");
        }
    }
}
