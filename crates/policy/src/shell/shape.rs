//! What is known of a text before the line runs. A shape is text in which a few control characters
//! stand for what is not known; a line that has one of them itself is not understood.

use crate::data::name::glob;

/// Any file names that a pattern finds here. They have no `/`, and do not start with a dot.
pub(super) const FOUND: char = '\x01';
/// A number, a date or a branch: one plain name that is no option and no path.
pub(super) const NAME: char = '\x02';
/// Stands for nothing, and marks a path that is only supposed, such as that of `$HOME`.
pub(super) const SUPPOSED: char = '\x03';
/// Any text within one word.
pub(super) const ANY: char = '\x04';
/// Any text, in any number of words.
pub(super) const LOOSE: char = '\x05';

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Certainty {
    No,
    Maybe,
    Yes,
}

impl Certainty {
    pub fn of(fact: bool) -> Self {
        if fact { Self::Yes } else { Self::No }
    }

    pub fn maybe(possible: bool) -> Self {
        if possible { Self::Maybe } else { Self::No }
    }

    pub fn any(answers: impl IntoIterator<Item = Self>) -> Self {
        answers.into_iter().max().unwrap_or(Self::No)
    }
}

/// One word of a command.
#[derive(Clone, Debug)]
pub(crate) struct Word {
    /// Its value or, if that is not known, how it was written.
    pub text: String,
    pub(super) shape: String,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), shape: text.to_owned() }
    }

    pub(super) fn shaped(shape: &str) -> Self {
        Self { text: starred(shape), shape: shape.to_owned() }
    }

    pub fn is_known(&self) -> bool {
        is_known(&self.shape)
    }
}

pub(super) fn is_mark(character: char) -> bool {
    (FOUND..=LOOSE).contains(&character)
}

pub(super) fn is_known(shape: &str) -> bool {
    !shape.bytes().any(|byte| is_mark(byte.into()))
}

/// Whether it could lead anywhere.
pub(super) fn is_open(shape: &str) -> bool {
    shape.contains([ANY, LOOSE])
}

pub(super) fn is_number(shape: &str) -> bool {
    !shape.is_empty() && shape.chars().all(|it| it.is_ascii_digit() || it == NAME)
}

pub(super) fn file_name(shape: &str) -> &str {
    shape.rsplit_once('/').map_or(shape, |(_, name)| name)
}

/// The shape of the paths that a pattern with `*` finds.
pub(super) fn of_pattern(pattern: &str) -> String {
    pattern.replace('*', &FOUND.to_string())
}

fn starred(shape: &str) -> String {
    shape.replace(is_mark, "*")
}

/// Whether a text of this shape fits `pattern`, in which `*` stands for any text.
pub(super) fn fits(shape: &str, pattern: &str) -> Certainty {
    if glob(pattern, shape) {
        return Certainty::Yes;
    } else if is_known(shape) {
        return Certainty::No;
    }
    let own = starred(shape);
    let ends = |text| Some((str::split_once(text, '*')?.0, str::rsplit_once(text, '*')?.1));
    Certainty::maybe(match (ends(&own), ends(pattern)) {
        (Some((a, y)), Some((b, z))) => {
            (a.starts_with(b) || b.starts_with(a)) && (y.ends_with(z) || z.ends_with(y))
        }
        _ => glob(&own, pattern),
    })
}

/// Whether `word` is among the words of `list`.
pub(super) fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
