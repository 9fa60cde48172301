//! The built-in search for credentials: by their form, or by the name that they are given.

mod formats;
mod keywords;
mod labels;
mod values;

use std::sync::LazyLock;

pub use self::formats::{FORMATS, Format, FormatScan};
use self::keywords::{Keyword, Keywords};
use self::labels::LABELS;
pub use self::labels::{Label, may_label};
use crate::leads::Ending;

/// What a keyword may be the start of.
#[derive(Clone, Copy)]
pub enum Lead {
    Format(&'static Format),
    Label(&'static Label),
}

static KEYWORDS: LazyLock<Keywords<Lead>> = LazyLock::new(|| Keywords::new(all().collect()));

/// Reports, in order, each place from `from` on where a credential or its label may start.
pub fn each_lead(text: &[u8], from: usize, ending: Ending, found: impl FnMut(usize, Lead)) {
    KEYWORDS.each(text, from, ending, found);
}

/// The prefixes and labels by which credentials are found.
pub fn keywords() -> impl Iterator<Item = &'static str> {
    all().map(|keyword| keyword.text)
}

fn all() -> impl Iterator<Item = Keyword<Lead>> {
    let prefixes = FORMATS.iter().flat_map(|format| {
        let meaning = Lead::Format(format);
        format.prefixes.iter().map(move |&text| Keyword { text, any_case: false, meaning })
    });
    let label =
        |it: &'static Label| Keyword { text: it.word, any_case: true, meaning: Lead::Label(it) };
    prefixes.chain(LABELS.iter().map(label))
}
