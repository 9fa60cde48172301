//! All that stands for one character: literals, escapes and `[...]`.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::{Flags, Parser};

pub(super) const WORD: &str = r"\p{L}\p{N}_";
pub(super) const ASCII_WORD: &str = "0-9A-Za-z_";

pub(super) enum Escape {
    /// A code point, which may be a surrogate.
    Code(u32),
    /// The letter of `\d`, `\s`, `\w` or their opposites.
    Category(char),
    Group(usize),
}

pub(super) struct Class {
    characters: ClassUnicode,
    categories: Vec<char>,
    negated: bool,
}

impl Class {
    fn empty(negated: bool) -> Self {
        Self { characters: ClassUnicode::empty(), categories: Vec::new(), negated }
    }

    pub fn of(escape: Escape) -> Self {
        let mut class = Self::empty(false);
        class.add(escape);
        class
    }

    fn add(&mut self, escape: Escape) {
        match escape {
            Escape::Code(code) => self.add_range(code, code),
            Escape::Category(letter) => self.categories.push(letter),
            Escape::Group(_) => {}
        }
    }

    /// Surrogates are left out: no text that reaches a rule holds one.
    fn add_range(&mut self, low: u32, high: u32) {
        let low = char::from_u32(low).unwrap_or('\u{e000}');
        let high = char::from_u32(high).unwrap_or('\u{d7ff}');
        if low <= high {
            self.characters.push(ClassUnicodeRange::new(low, high));
        }
    }

    pub fn spell(mut self, flags: Flags) -> String {
        if flags.ignore_case {
            self.fold_case(flags.ascii);
        }
        let code = |c: char| format!(r"\x{{{:x}}}", u32::from(c));
        let ranges = self
            .characters
            .iter()
            .map(|range| format!("{}-{}", code(range.start()), code(range.end())));
        let categories = self.categories.iter().map(|letter| category(*letter, flags.ascii));
        let members: String = ranges.chain(categories).collect();
        match (members.is_empty(), self.negated) {
            (true, false) => r"[^\s\S]".to_owned(),
            (true, true) => r"[\s\S]".to_owned(),
            (false, false) => format!("[{members}]"),
            (false, true) => format!("[^{members}]"),
        }
    }

    fn fold_case(&mut self, ascii: bool) {
        let set = |ranges: &[(char, char)]| {
            ClassUnicode::new(ranges.iter().map(|(low, high)| ClassUnicodeRange::new(*low, *high)))
        };
        let scope = set(&[('\0', if ascii { '\x7f' } else { char::MAX })]);
        let mut folded = self.characters.clone();
        folded.intersect(&scope);
        folded.case_fold_simple();
        // Unicode's folding keeps the dotless and dotted i apart from `i`. Python does not.
        let every_i = set(&[('I', 'I'), ('i', 'i'), ('İ', 'ı')]);
        let mut some_i = every_i.clone();
        some_i.intersect(&folded);
        if !some_i.ranges().is_empty() {
            folded.union(&every_i);
        }
        folded.intersect(&scope);
        self.characters.union(&folded);
    }
}

fn category(letter: char, ascii: bool) -> String {
    let members = match (letter.to_ascii_lowercase(), ascii) {
        ('d', true) => "0-9",
        ('d', false) => r"\d",
        ('s', true) => r"\t-\r\x20",
        ('s', false) => r"\s\x1c-\x1f",
        (_, true) => ASCII_WORD,
        (_, false) => WORD,
    };
    if letter.is_uppercase() { format!("[^{members}]") } else { members.to_owned() }
}

impl Parser<'_> {
    /// Reads what follows a `[`.
    pub(super) fn class(&mut self) -> Result<Class, String> {
        let mut class = Class::empty(self.eat("^"));
        loop {
            let member = self.member()?;
            if !self.rest.starts_with("-]") && self.eat("-") {
                match (member, self.member()?) {
                    (Escape::Code(low), Escape::Code(high)) if low <= high => {
                        class.add_range(low, high)
                    }
                    _ => {
                        return Err(
                            "a range in `[...]` does not run from one character up to another"
                                .to_owned(),
                        );
                    }
                }
            } else {
                class.add(member);
            }
            if self.eat("]") {
                return Ok(class);
            }
        }
    }

    fn member(&mut self) -> Result<Escape, String> {
        match self.next().ok_or("a `[` is never closed")? {
            '\\' => self.escape(true),
            c => Ok(Escape::Code(c.into())),
        }
    }

    /// Reads what follows a backslash.
    pub(super) fn escape(&mut self, in_class: bool) -> Result<Escape, String> {
        let octal_digits =
            self.rest.bytes().take(3).take_while(|b| (b'0'..=b'7').contains(b)).count();
        if octal_digits == 3 || octal_digits > 0 && (in_class || self.rest.starts_with('0')) {
            return self.digits(octal_digits, 8, 0o377).map(Escape::Code);
        }
        let digits = self.rest.bytes().take(2).take_while(u8::is_ascii_digit).count();
        if digits > 0 && !in_class {
            return self.digits(digits, 10, 99).map(|number| Escape::Group(number as usize));
        }
        let c = self.next().ok_or("it ends in a backslash")?;
        Ok(Escape::Code(match c {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' => return Ok(Escape::Category(c)),
            'a' => 0x07,
            'b' => 0x08,
            't' => 0x09,
            'n' => 0x0a,
            'v' => 0x0b,
            'f' => 0x0c,
            'r' => 0x0d,
            'x' => self.digits(2, 16, 0xff)?,
            'u' => self.digits(4, 16, 0xffff)?,
            'U' => self.digits(8, 16, char::MAX.into())?,
            'N' => return Err(r"write the character of a `\N{...}` as `\uXXXX`".to_owned()),
            _ if c.is_ascii_alphanumeric() => return Err(format!(r"Python has no escape `\{c}`")),
            _ => c.into(),
        }))
    }

    fn digits(&mut self, count: usize, radix: u32, max: u32) -> Result<u32, String> {
        let split =
            self.rest.split_at_checked(count).filter(|(digits, _)| !digits.starts_with('+'));
        let read =
            split.and_then(|(digits, rest)| Some((u32::from_str_radix(digits, radix).ok()?, rest)));
        let (code, rest) =
            read.filter(|(code, _)| *code <= max).ok_or("an escape has a bad code")?;
        self.rest = rest;
        Ok(code)
    }
}
