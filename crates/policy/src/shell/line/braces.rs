//! Brace expansion: `a{b,c}` and `{1..3}`.

use crate::shell::shape::{ANY, FOUND, LOOSE, NAME, Word, is_number};
use crate::shell::syntax::tree::WordPart;

const MAX_WORDS: usize = 256;
const MAX_ATOMS: usize = 1024;
const MAX_BRACES: usize = 16;
const MAX_RANGE: u32 = 24;

/// A character that is not quoted, or any other part of a word.
#[derive(Clone, Copy)]
pub(super) enum WordAtom<'a> {
    Bare(char),
    Part(&'a WordPart),
}

pub(super) fn atoms(parts: &[WordPart]) -> Vec<WordAtom<'_>> {
    let mut atoms = Vec::new();
    for part in parts {
        match part {
            WordPart::Bare(text) => atoms.extend(text.chars().map(WordAtom::Bare)),
            other => atoms.push(WordAtom::Part(other)),
        }
    }
    atoms
}

/// The words that the braces make. Where they are too many or too odd, the word is not known.
pub(super) fn expand(mut word: Vec<WordAtom>) -> Vec<Vec<WordAtom>> {
    let braces = word.iter().filter(|atom| matches!(atom, WordAtom::Bare('{'))).count();
    if braces == 0 {
        return vec![word];
    }
    let mut words = Vec::new();
    let is_small = braces <= MAX_BRACES && word.len() <= MAX_ATOMS;
    if !is_small || add_words(word.clone(), &mut words).is_none() {
        word.insert(0, WordAtom::Bare(LOOSE));
        return vec![word];
    }
    words
}

fn add_words<'a>(word: Vec<WordAtom<'a>>, words: &mut Vec<Vec<WordAtom<'a>>>) -> Option<()> {
    let is = |at: usize, sign| matches!(word.get(at), Some(WordAtom::Bare(it)) if *it == sign);
    let Some(open) = (0..word.len()).find(|&at| is(at, '{')) else {
        words.push(word);
        return (words.len() <= MAX_WORDS).then_some(());
    };
    let (mut depth, mut cuts) = (0, vec![open]);
    let close = (open..word.len()).find(|&at| {
        depth += i32::from(is(at, '{')) - i32::from(is(at, '}'));
        cuts.extend((depth == 1 && is(at, ',') || depth == 0).then_some(at));
        depth == 0
    });
    let choices = match close {
        Some(_) if cuts.len() > 2 => {
            cuts.windows(2).map(|pair| word[pair[0] + 1..pair[1]].to_vec()).collect()
        }
        _ => match close.and_then(|close| range(&word[open + 1..close])) {
            Some(numbers) => numbers,
            // Braces that expand nothing, as in `{}` and `HEAD@{1}`, are text.
            None => {
                let may_expand = |at| is(at, ',') || is(at, '.') && is(at + 1, '.');
                let last = (open..word.len()).rfind(|&at| is(at, '}')).unwrap_or(open);
                let is_text = !(open..last).any(may_expand);
                words.push(word);
                return (is_text && words.len() <= MAX_WORDS).then_some(());
            }
        },
    };
    let (before, after) = (&word[..open], &word[close? + 1..]);
    choices
        .iter()
        .try_for_each(|choice: &Vec<_>| add_words([before, choice, after].concat(), words))
}

fn range<'a>(inner: &[WordAtom]) -> Option<Vec<Vec<WordAtom<'a>>>> {
    let bare = |atom: &WordAtom| if let WordAtom::Bare(it) = atom { Some(*it) } else { None };
    let text: String = inner.iter().map(bare).collect::<Option<_>>()?;
    let (first, last) = text.split_once("..").filter(|(a, b)| is_number(a) && is_number(b))?;
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
    if is_padded || last.checked_sub(first).is_none_or(|more| more >= MAX_RANGE) {
        return Some(vec![vec![WordAtom::Bare(NAME)]]);
    }
    Some((first..=last).map(|it| it.to_string().chars().map(WordAtom::Bare).collect()).collect())
}

/// One shape that each of `words` has.
pub(super) fn common_shape(words: &[Word]) -> String {
    let is_plain = |word: &Word| {
        word.shape.starts_with(char::is_alphanumeric)
            && word.shape.chars().all(|it| it.is_alphanumeric() || "._-".contains(it))
    };
    match words {
        _ if words.iter().all(|word| is_number(&word.shape)) => NAME.into(),
        _ if words.iter().all(is_plain) => FOUND.into(),
        _ => ANY.into(),
    }
}
