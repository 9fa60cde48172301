//! Credentials that are known by their form. Each is compiled when its prefix first turns up.

use std::mem;
use std::sync::{LazyLock, OnceLock};

use regex_automata::nfa::thompson::NFA;
use regex_automata::util::pool::Pool;

use crate::Reach;
use crate::leads::Ending;
use crate::pattern::parse;
use crate::reader::begins_word;
use crate::spans::Spans;
use crate::step::{Attempts, Automaton, Stepper};

pub struct Format {
    pub prefixes: Vec<&'static str>,
    /// Whether it counts in the middle of a word too.
    anywhere: bool,
    /// A regex for what follows the prefix.
    rest: String,
    automaton: OnceLock<Automaton>,
}

pub static FORMATS: LazyLock<Vec<Format>> = LazyLock::new(|| {
    let lines = include_str!("formats.txt").lines();
    let rows = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let mut cells = line.splitn(3, " | ").skip(1).map(str::trim);
        let (prefixes, rest) = cells.next().zip(cells.next()).expect("a row has three cells");
        Format::new(prefixes, rest.to_owned())
    });
    let composed =
        [Format::new("* ://", url_password()), Format::new("* -----BEGIN", private_key())];
    rows.chain(composed).collect()
});

static STEPPERS: LazyLock<Pool<Stepper>> = LazyLock::new(|| Pool::new(Stepper::default));

impl Format {
    fn new(prefixes: &'static str, rest: String) -> Self {
        let anywhere = prefixes.starts_with("* ");
        let prefixes = prefixes.split(' ').skip(anywhere.into()).collect();
        Self { prefixes, anywhere, rest, automaton: OnceLock::new() }
    }

    pub fn regex(&self) -> String {
        let prefixes: Vec<_> = self.prefixes.iter().map(|it| regex_syntax::escape(it)).collect();
        format!("(?-u)(?:{})(?:{})", prefixes.join("|"), self.rest)
    }

    fn automaton(&self) -> &Automaton {
        self.automaton.get_or_init(|| {
            let hir = parse(&self.regex()).expect("a test compiles every format");
            let nfa = NFA::compiler().build_from_hir(&hir).expect("a test compiles every format");
            Automaton { nfa, masked_group: hir.properties().explicit_captures_len() }
        })
    }
}

/// The formats whose prefixes have turned up in a text, and whose matches are undecided.
#[derive(Clone, Default)]
pub struct FormatScan(Vec<Begun>);

#[derive(Clone)]
struct Begun {
    format: &'static Format,
    attempts: Attempts,
    /// The next byte for the attempts to take.
    at: usize,
}

impl FormatScan {
    /// Tries `format` at `at`. Places must come in order.
    pub fn begin(&mut self, format: &'static Format, text: &[u8], at: usize, spans: &mut Spans) {
        if !format.anywhere && !begins_word(&text[..at]) {
            return;
        }
        let index = self.0.iter().position(|it| std::ptr::eq(it.format, format));
        let index = index.unwrap_or_else(|| {
            self.0.push(Begun { format, attempts: Attempts::default(), at });
            self.0.len() - 1
        });
        self.0[index].step_to(text, at, spans);
        self.0[index].attempts.begin(format.automaton().nfa.start_anchored(), at);
    }

    /// Takes every attempt to the end of the text.
    pub fn catch_up(&mut self, text: &[u8], ending: Ending, spans: &mut Spans) {
        // The step past the end decides the matches that end with the text.
        let end = text.len() + usize::from(ending == Ending::Final);
        self.0.retain_mut(|begun| {
            begun.step_to(text, end, spans);
            !begun.attempts.is_empty()
        });
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempts> {
        self.0.iter().map(|begun| &begun.attempts)
    }

    pub fn attempts_mut(&mut self) -> impl Iterator<Item = &mut Attempts> {
        self.0.iter_mut().map(|begun| &mut begun.attempts)
    }

    /// The text has lost its first `bytes`.
    pub fn shift(&mut self, bytes: usize) {
        for begun in &mut self.0 {
            begun.attempts.move_stakes(|place| place.saturating_sub(bytes));
            begun.at -= bytes;
        }
    }
}

impl Begun {
    fn step_to(&mut self, text: &[u8], end: usize, spans: &mut Spans) {
        let (automaton, mut stepper) = (self.format.automaton(), STEPPERS.get());
        stepper.attempts.copy_from(&self.attempts);
        for at in mem::replace(&mut self.at, end)..end {
            if stepper.attempts.is_empty() {
                break;
            }
            stepper.step(automaton, text, at, |place| spans.add(place, Reach::Source));
        }
        self.attempts.copy_from(&stepper.attempts);
    }
}

fn url_password() -> String {
    let user = r"(?u:[A-Za-z0-9_.~%+@!*=${}\u{a1}-\u{52f}-])*";
    let any_but = |also: &str| format!(r#"(?u:[!-~\u{{a1}}-\u{{52f}}--[/@"<>{{}}\\`{also}]])"#);
    // Not a port before a query, a placeholder such as `$NAME` or `%s`, or the mask.
    let opening = format!(
        r"{}|[0-9]+{}|\$[A-Z0-9_]*{}|%{}",
        any_but(r"0-9$%\["),
        any_but("0-9?#,;|"),
        any_but("A-Z0-9_("),
        any_but("s("),
    );
    // The last `@` ends the password, unless the URL has plainly ended before it.
    let (rest, after_an_at) = (any_but(""), any_but("?#,;:'|)"));
    format!("{user}:((?:(?:{opening}){rest}*|[0-9]+)(?:@+{after_an_at}+)*)@")
}

/// A header alone is not a key: programs that read keys are full of them.
fn private_key() -> String {
    let kind = "[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----";
    let base64 = "[A-Za-z0-9+/=]";
    // Between lines: white space, escapes, and the margins of listings, diffs and string literals.
    let margin = r#"[\s"',>#*|:-]|\\[nrt]?|(?u:→)"#;
    let gap = format!("(?:{margin})(?:{margin}|[0-9+/])*");
    let fields = format!(r"(?:{gap}(?:Proc-Type|DEK-Info|Version|Comment): [ -~--\\]*)*");
    let lines = format!("(?:{gap})?{base64}{{16,}}(?:{gap}{base64}{{16,}})*");
    let footer = format!("(?:{gap}{base64}+){{0,2}}(?:{gap})?-----END {kind}");
    let cut_off = format!(r"(?:\r?\n|(?:\\r)?\\n){base64}+");
    let short_lines = format!(r"[\s\\nr]*{base64}{{3}}(?:{base64}|[\s\\])*-----END {kind}");
    format!(" {kind}(?:{short_lines}|{fields}{lines}(?:{footer}|{cut_off})?)")
}
