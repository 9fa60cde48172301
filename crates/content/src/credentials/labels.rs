//! Credentials that are known by the name they are given, as in `Password=…` or `api_key: …`.

use std::ops::Range;

use super::values::{self, MAX_TOKEN_BYTES, Setting};
use crate::reader::{TextReader, is_among, words_backwards};

/// The last word of a name.
pub struct Label {
    pub word: &'static str,
    names: LabelMeaning,
}

/// What the word names.
#[derive(Clone, Copy, PartialEq)]
enum LabelMeaning {
    Password,
    /// A password, if it is a word of its own in a connection string or a variable's name.
    ShortPassword,
    Secret,
    Token,
    Key,
    Header,
    /// What follows it after a space.
    Bearer,
    /// In a link's query.
    Signature,
    /// curl's option for `user:password`.
    User,
}

pub static LABELS: [Label; 18] = [
    Label { word: "password", names: LabelMeaning::Password },
    Label { word: "passwd", names: LabelMeaning::Password },
    Label { word: "passphrase", names: LabelMeaning::Password },
    Label { word: "pass", names: LabelMeaning::ShortPassword },
    Label { word: "pwd", names: LabelMeaning::ShortPassword },
    Label { word: "secret", names: LabelMeaning::Secret },
    Label { word: "token", names: LabelMeaning::Token },
    Label { word: "credential", names: LabelMeaning::Token },
    Label { word: "auth", names: LabelMeaning::Token },
    Label { word: "apikey", names: LabelMeaning::Token },
    Label { word: "key-data", names: LabelMeaning::Token },
    Label { word: "key", names: LabelMeaning::Key },
    Label { word: "authorization", names: LabelMeaning::Header },
    Label { word: "bearer ", names: LabelMeaning::Bearer },
    Label { word: "sig", names: LabelMeaning::Signature },
    Label { word: "signature", names: LabelMeaning::Signature },
    Label { word: " -u ", names: LabelMeaning::User },
    Label { word: " --user ", names: LabelMeaning::User },
];

/// Most keys open a map or a cache. After these words, a key is a secret.
const SECRET_KEYS: &str = "api access secret private account license licence encryption signing \
    master auth app application storage subscription shared consumer service deploy admin client \
    adafruit airtable algolia bittrex cloudflare cohere confluent datadog etsy fastly heroku hubspot \
    jfrog kraken kucoin linear lob mailchimp mailgun meraki nytimes plaid rapidapi snyk zendesk";
/// After these words, a token or a variable's key is a place in a list, or is public.
const NOT_SECRET: &str = "page next prev previous continuation pagination paging cursor sync resume \
    start progress cancel cancellation idempotency request task change lock csrf xsrf public pub \
    publishable cache primary foreign partition sort object gpg host site";
/// What may follow the word in a variable's name.
const SUFFIXES: [&str; 7] =
    ["_base", "_value", "_production", "_prod", "_staging", "_dev", "_test"];

/// Whether a JSON member's key may make its value a credential.
pub fn may_label(key: &str, value: &str) -> bool {
    let ends_with = |word: &str| {
        let start = key.len().checked_sub(word.len());
        start.is_some_and(|start| key.as_bytes()[start..].eq_ignore_ascii_case(word.as_bytes()))
    };
    (4..MAX_TOKEN_BYTES).contains(&value.len())
        && key.len() >= 3
        && (LABELS.iter().any(|it| ends_with(it.word)) || SUFFIXES.into_iter().any(ends_with))
}

impl Label {
    /// The credential that follows, if this word stands at `at` and labels one.
    pub fn read(&self, reader: &TextReader, at: usize) -> Option<Range<usize>> {
        let word_end = reader.after(at, self.word)?;
        match self.names {
            LabelMeaning::Bearer => return values::token(reader, word_end, Setting::Prose),
            LabelMeaning::User => return curl_password(reader, at, word_end),
            _ => {}
        }
        let name_end = reader.after_any(word_end, &SUFFIXES).unwrap_or(word_end);
        let (sign, start) = sign(reader, name_end)?;
        let name = LabelName::ending(reader, at, word_end);
        let setting = name.setting(sign)?;
        let is_after = |words| name.qualifier.is_some_and(|it| is_among(it, words));
        match self.names {
            _ if sign == Sign::Space && setting == Setting::Prose && !name.is_compound => None,
            LabelMeaning::Password => values::password(reader, start, setting)
                .filter(|place| sign != Sign::Tag || reader.after(place.end, "</").is_some()),
            LabelMeaning::ShortPassword => {
                let is_alone =
                    name.starts_word && (name.is_variable && name.is_compound || name.in_list);
                let is_result = name.is_variable && is_after("first second last one single multi");
                (is_alone && !is_result).then(|| values::password(reader, start, setting))?
            }
            LabelMeaning::Secret => values::secret(reader, start, setting),
            LabelMeaning::Token | LabelMeaning::Key if name.is_compound && is_after(NOT_SECRET) => {
                None
            }
            LabelMeaning::Token => values::token(reader, start, setting),
            LabelMeaning::Key if is_after("secret") => values::secret(reader, start, setting),
            LabelMeaning::Key => {
                let in_variable =
                    name.is_variable && name.is_compound && setting == Setting::Literal;
                let is_secret = in_variable || name.opener == Some(b'?') || is_after(SECRET_KEYS);
                is_secret.then(|| values::token(reader, start, setting))?
            }
            LabelMeaning::Header => values::authorization(reader, start),
            LabelMeaning::Signature => (name.in_list && sign == Sign::Tight)
                .then(|| values::token(reader, start, Setting::Prose))?,
            LabelMeaning::Bearer | LabelMeaning::User => None,
        }
    }
}

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// `=` with no space around it.
    Tight,
    /// ` = `, `:=` or `=>`.
    Spaced,
    Colon,
    /// The `>` of an XML tag.
    Tag,
    Space,
}

/// The sign after a name, and the place after that.
fn sign(reader: &TextReader, name_end: usize) -> Option<(Sign, usize)> {
    let blanks = |from| reader.run(from, 40, |it| it == b' ' || it == b'\t');
    let closers = |from| reader.run(from, 8, |it| b"\\\"'`]*".contains(&it));
    let mut closed = closers(name_end);
    // A name and a value may be a pair: `name: DB_PASSWORD`, and then `value: …`.
    let next = reader.run(closed, 40, |it| it.is_ascii_whitespace() || it == b',');
    if next > closed
        && let Some(end) = reader.after(closers(next), "value")
    {
        closed = closers(end);
    }
    let at = blanks(closed);
    let (sign, end) = match reader.byte(at)? {
        b'=' | b':' if reader.after_any(at, &["==", "::"]).is_some() => return None,
        b'=' | b':' if reader.after_any(at, &["=>", ":="]).is_some() => (Sign::Spaced, at + 2),
        b'=' if at == closed => return Some((Sign::Tight, at + 1)),
        b'=' => (Sign::Spaced, at + 1),
        b':' => (Sign::Colon, reader.after(at + 1, "** ").unwrap_or(at + 1)),
        b'>' if at == name_end => return Some((Sign::Tag, at + 1)),
        _ if at > closed && closed == name_end => return Some((Sign::Space, at)),
        _ => return None,
    };
    let start = blanks(end);
    if sign == Sign::Colon {
        // A type may come first: `KEY: &str = "…"`.
        reader.may_mask_from(start);
        let typed = reader.after_any(start, &["&str = ", "&'static str = ", "str = ", "string = "]);
        return Some(typed.map_or((sign, start), |start| (Sign::Spaced, start)));
    }
    Some((sign, start))
}

/// The name that ends in a label's word.
struct LabelName<'a> {
    /// The word before the label's, in the name or one space before it.
    qualifier: Option<&'a [u8]>,
    /// The byte before the name.
    opener: Option<u8>,
    is_compound: bool,
    /// Whether the label's word is not the tail of another, as `pass` is of `bypass`.
    starts_word: bool,
    /// In capitals, as an environment variable is.
    is_variable: bool,
    is_option: bool,
    /// In a connection string or a link's query.
    in_list: bool,
    /// In a `.netrc` entry or an SQL statement.
    follows_user: bool,
}

impl<'a> LabelName<'a> {
    fn ending(reader: &TextReader<'a>, word: usize, end: usize) -> Self {
        let before = reader.before(word, 64);
        let outside =
            before.trim_end_matches(|it: char| it.is_ascii_alphanumeric() || "_-".contains(it));
        let name = reader.slice(word - (before.len() - outside.len())..end);
        let joined = before.strip_suffix(['_', '-', ' ', '.']).unwrap_or(before);
        let opener = outside.bytes().next_back();
        let ends_in_letter = |text: &str| text.ends_with(|it: char| it.is_ascii_alphabetic());
        Self {
            qualifier: words_backwards(joined).next().filter(|_| ends_in_letter(joined)),
            opener,
            is_compound: name.trim_start_matches(['-', '_']).len() > end - word,
            starts_word: !ends_in_letter(before),
            is_variable: !name.bytes().any(|it| it.is_ascii_lowercase()),
            is_option: name.starts_with("--"),
            in_list: matches!(opener, Some(b';' | b'&' | b'?')),
            follows_user: outside.split_ascii_whitespace().rev().nth(1) == Some("login")
                || outside.ends_with(" WITH "),
        }
    }

    fn setting(&self, sign: Sign) -> Option<Setting> {
        Some(match sign {
            // `${TOKEN:-default}` and the like.
            _ if self.opener == Some(b'$') && sign != Sign::Spaced => return None,
            Sign::Tag if self.opener != Some(b'<') => return None,
            Sign::Tag => Setting::Literal,
            Sign::Tight if self.is_variable || self.is_option || self.in_list => Setting::Literal,
            Sign::Tight => Setting::Pair,
            Sign::Spaced => Setting::Code,
            Sign::Colon => Setting::Field,
            Sign::Space if self.is_option || self.follows_user => Setting::Code,
            Sign::Space => Setting::Prose,
        })
    }
}

fn curl_password(reader: &TextReader, option: usize, start: usize) -> Option<Range<usize>> {
    if !reader.before(option, 128).contains("curl ") {
        return None;
    }
    let is_user = |it: u8| it.is_ascii_alphanumeric() || b"\"'@._-".contains(&it);
    let password = reader.after(reader.run(start, 64, is_user), ":")?;
    values::password(reader, password, Setting::Literal)
}
