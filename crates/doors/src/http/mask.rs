//! Masking held credentials in bytes of any kind. Nothing else in an answer is touched.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderValue};
use base64::prelude::*;
use doorward_content::MASK;
use percent_encoding::utf8_percent_encode;
use quick_cache::sync::Cache;

use super::aws::RESERVED;

/// Anything shorter guards nothing, and would be found in ordinary bytes.
const MIN_BYTES: usize = 5;
const MIN_PART_BYTES: usize = 8;

/// The policy's secrets, and the call's own.
type SecretLists = (Arc<[String]>, Vec<String>);

pub(super) struct MaskCache(Cache<SecretLists, Arc<Masks>>);

impl Default for MaskCache {
    fn default() -> Self {
        Self(Cache::new(256))
    }
}

impl MaskCache {
    pub(super) fn of(&self, held: Arc<[String]>, own: &[String]) -> Arc<Masks> {
        let key = (held, own.to_vec());
        self.0.get(&key).unwrap_or_else(|| {
            let masks = Arc::new(Masks::new(&key.0, own));
            self.0.insert(key, masks.clone());
            masks
        })
    }
}

/// Each spelling of some credentials.
pub(super) struct Masks {
    spellings: Vec<Vec<u8>>,
    finder: AhoCorasick,
}

impl Masks {
    /// A host has been sent its `own`, and so may echo those in any spelling.
    fn new(held: &[String], own: &[String]) -> Self {
        let spellings = held.iter().cloned().chain(own.iter().flat_map(|secret| spellings(secret)));
        let mut spellings: Vec<_> =
            spellings.map(String::into_bytes).filter(|it| it.len() >= MIN_BYTES).collect();
        spellings.sort();
        spellings.dedup();
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&spellings);
        Self { spellings, finder: finder.expect("secrets are far below the automaton's limits") }
    }

    /// Says whether anything was masked.
    pub(super) fn in_headers(self: &Arc<Self>, headers: &mut HeaderMap) -> bool {
        let mut masker = ByteMasker::new(self.clone(), false);
        for value in headers.values_mut().filter(|value| self.finder.is_match(value.as_bytes())) {
            let masked = masker.push(Bytes::copy_from_slice(value.as_bytes()), true);
            *value =
                HeaderValue::from_maybe_shared(masked).unwrap_or(HeaderValue::from_static(MASK));
        }
        masker.has_masked
    }

    /// Where the end of `bytes` begins that more bytes could make a credential of.
    fn undecided(&self, bytes: &[u8]) -> usize {
        let starts = self.spellings.iter().filter_map(|spelling| {
            let mut tail = bytes.len().saturating_sub(spelling.len() - 1)..bytes.len();
            tail.find(|&at| bytes[at] == spelling[0] && spelling.starts_with(&bytes[at..]))
        });
        starts.min().unwrap_or(bytes.len())
    }
}

fn spellings(credential: &str) -> Vec<String> {
    // Of a header such as `Token abc`, a server may echo the last word alone.
    let word = credential.rsplit(' ').next().filter(|word| word.len() >= MIN_PART_BYTES);
    let secret = word.unwrap_or(credential);
    let in_json = secret.replace('\\', r"\\").replace('"', r#"\""#);
    let in_url = utf8_percent_encode(secret, RESERVED).to_string();
    let mut all = vec![
        secret.to_owned(),
        in_json.replace('/', r"\/"),
        in_url.replace("%2F", "/"),
        in_json,
        in_url,
    ];
    // Inside base64, the letters that depend on the secret alone, at each of three offsets.
    for offset in 0..3_usize {
        let encoded = BASE64_STANDARD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
        let own = encoded.get((offset * 4).div_ceil(3)..(offset + secret.len()) * 4 / 3);
        let own = own.filter(|it| it.len() >= MIN_PART_BYTES).unwrap_or_default();
        all.extend([own.to_owned(), own.replace('+', "-").replace('/', "_")]);
    }
    all
}

/// Masks bytes that arrive in pieces, and holds back only what may be a credential's start.
pub(super) struct ByteMasker {
    masks: Arc<Masks>,
    /// Where a length has been promised, the mask is filled out or cut to fit.
    keeps_length: bool,
    held: Bytes,
    pub(super) has_masked: bool,
}

impl ByteMasker {
    pub(super) fn new(masks: Arc<Masks>, keeps_length: bool) -> Self {
        Self { masks, keeps_length, held: Bytes::new(), has_masked: false }
    }

    /// Gives all that is now decided. After the `last` piece, that is everything.
    pub(super) fn push(&mut self, piece: Bytes, last: bool) -> Bytes {
        let mut bytes = match self.held.is_empty() {
            true => piece,
            false => [&self.held[..], &piece].concat().into(),
        };
        let undecided = if last { bytes.len() } else { self.masks.undecided(&bytes) };
        let (mut masked, mut copied) = (Vec::new(), 0);
        for found in self.masks.finder.find_iter(&bytes[..]).take_while(|it| it.start() < undecided)
        {
            masked.extend_from_slice(&bytes[copied..found.start()]);
            let length = if self.keeps_length { found.len() } else { MASK.len() };
            masked.extend(MASK.bytes().chain(std::iter::repeat(b'*')).take(length));
            copied = found.end();
        }
        self.held = Bytes::copy_from_slice(&bytes.split_off(undecided.max(copied)));
        if copied == 0 {
            return bytes;
        }
        self.has_masked = true;
        masked.extend_from_slice(&bytes[copied..]);
        masked.into()
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const SECRET: &str = "made-up/secret+made";

    fn masker(keeps_length: bool) -> ByteMasker {
        ByteMasker::new(Arc::new(Masks::new(&["made-up".into()], &[SECRET.into()])), keeps_length)
    }

    #[test]
    fn any_split_gives_what_the_whole_does() {
        let mut random = StdRng::seed_from_u64(18);
        let parts = [SECRET, "made-up", "made-", "m", "\0é", " ", "-up/secret+made"];
        for round in 0..2000 {
            let text: String = (0..8).map(|_| *parts.choose(&mut random).unwrap()).collect();
            let (text, keeps_length) = (Bytes::from(text), round % 2 == 0);
            let whole = masker(keeps_length).push(text.clone(), true);
            let (mut split, mut left, mut passed) =
                (masker(keeps_length), text.clone(), Vec::new());
            while !left.is_empty() {
                let piece = left.split_to(random.random_range(1..=left.len().min(9)));
                passed.extend(split.push(piece, left.is_empty()));
            }
            assert_eq!(passed, whole, "{text:?}");
            assert!(!String::from_utf8_lossy(&passed).contains("made-up"));
            assert!(!keeps_length || passed.len() == text.len());
        }
    }

    #[test]
    fn only_a_possible_start_is_held_back() {
        assert_eq!(masker(false).push("data: 1\n\n".into(), false), "data: 1\n\n");
        assert_eq!(masker(false).push("is made".into(), false), "is ");
    }

    #[test]
    fn an_echo_is_masked_in_other_spellings() {
        let encoded =
            ["", "a", "Bearer "].map(|it| BASE64_STANDARD.encode(format!("{it}{SECRET}!")));
        let escaped = [r"made-up\/secret+made", "made-up%2Fsecret%2Bmade"].map(str::to_owned);
        for echo in encoded.into_iter().chain(escaped) {
            let masked = masker(false).push(echo.clone().into(), true);
            assert!(masked.len() < MASK.len() + 16 && masked != echo, "{masked:?}");
        }
    }
}
