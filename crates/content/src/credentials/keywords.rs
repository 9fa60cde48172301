//! Finds any of a few hundred keywords, with tables that take microseconds to build.
//!
//! The aho-corasick crate uses vector instructions for at most 64 keywords, and is several times
//! slower beyond that. Here the keywords are dealt into 64 groups. For each of a keyword's first
//! four bytes, a table tells which groups allow a given byte there.

use crate::leads::Ending;

const GROUPS: usize = u64::BITS as usize;
const WIDTH: usize = 4;
const BLOCK: usize = 8;

pub struct Keyword<T> {
    pub text: &'static str,
    pub any_case: bool,
    pub meaning: T,
}

pub struct Keywords<T> {
    allowing: Box<[[u64; 256]; WIDTH]>,
    groups: Vec<Vec<Keyword<T>>>,
}

impl<T: Copy> Keywords<T> {
    pub fn new(mut keywords: Vec<Keyword<T>>) -> Self {
        // A group of keywords that open alike allows little else.
        let opening = |it: &Keyword<T>| (it.any_case, &it.text[..2]);
        keywords.sort_by_key(|it| (it.any_case, it.text));
        let openings = keywords.chunk_by(|a, b| opening(a) == opening(b)).count();
        let mut groups: Vec<Vec<_>> = (0..GROUPS).map(|_| Vec::new()).collect();
        let mut allowing = Box::new([[0; 256]; WIDTH]);
        let (mut seen, mut last) = (0, None);
        for keyword in keywords {
            seen += usize::from(last.replace(opening(&keyword)) != last);
            let group = (seen - 1) * GROUPS / openings;
            for (at, table) in allowing.iter_mut().enumerate() {
                let mut allow = |byte: u8| table[usize::from(byte)] |= 1 << group;
                match keyword.text.as_bytes().get(at) {
                    Some(byte) if keyword.any_case => {
                        allow(byte.to_ascii_lowercase());
                        allow(byte.to_ascii_uppercase());
                    }
                    Some(&byte) => allow(byte),
                    None => (0..=u8::MAX).for_each(allow),
                }
            }
            groups[group].push(keyword);
        }
        Self { allowing, groups }
    }

    /// Reports each keyword from `from` on, in order. If more is to come, the start of one counts too.
    pub fn each(&self, text: &[u8], from: usize, ending: Ending, mut found: impl FnMut(usize, T)) {
        let mut at = from;
        while let Some(next) = self.next_allowed(text, at) {
            at = next;
            self.confirm(&text[at..], ending, |meaning| found(at, meaning));
            at += 1;
        }
        if ending == Ending::MoreToCome {
            for at in text.len().saturating_sub(WIDTH - 1).max(from)..text.len() {
                self.confirm(&text[at..], ending, |meaning| found(at, meaning));
            }
        }
    }

    // Inlined, it shares its registers with the rare path and runs slower.
    #[inline(never)]
    fn next_allowed(&self, text: &[u8], mut at: usize) -> Option<usize> {
        // One branch for a block lets the processor overlap the look-ups.
        while let Some(block) = text[at..].first_chunk::<{ BLOCK + WIDTH - 1 }>()
            && (0..BLOCK).fold(0, |any, i| any | self.groups_of(&block[i..i + WIDTH])) == 0
        {
            at += BLOCK;
        }
        Some(at + text[at..].array_windows::<WIDTH>().position(|it| self.groups_of(it) != 0)?)
    }

    #[inline(always)]
    fn groups_of(&self, bytes: &[u8]) -> u64 {
        self.allowing
            .iter()
            .zip(bytes)
            .fold(!0, |all, (table, &byte)| all & table[usize::from(byte)])
    }

    fn confirm(&self, rest: &[u8], ending: Ending, mut found: impl FnMut(T)) {
        let mut groups = self.groups_of(rest);
        while groups != 0 {
            for Keyword { text, any_case, meaning } in
                &self.groups[groups.trailing_zeros() as usize]
            {
                let same = |(a, b): (u8, &u8)| a == *b || *any_case && a.eq_ignore_ascii_case(b);
                if text.bytes().zip(rest).all(same)
                    && (rest.len() >= text.len() || ending == Ending::MoreToCome)
                {
                    found(*meaning);
                }
            }
            groups &= groups - 1;
        }
    }
}
