//! The one form that patterns and held secrets take before they are compiled together.

use std::sync::Arc;

use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, Hir, HirKind};

/// Keywords are cut to this length.
pub const MAX_KEYWORD_BYTES: usize = 8;

/// A shorter keyword turns up everywhere, and slows the search for all the others.
const MIN_KEYWORD_BYTES: usize = 3;

/// Something to mask.
pub struct Target {
    pub hir: Hir,
    pub opening: Opening,
}

/// What every match of a target starts with.
pub enum Opening {
    OneOf(Vec<Vec<u8>>),
    /// The whole of a literal.
    Caseless(Arc<[u8]>),
    /// Nothing that is worth searching for.
    Loose,
}

impl Target {
    pub fn new(hir: Hir) -> Self {
        let prefixes = Extractor::new()
            .limit_literal_len(MAX_KEYWORD_BYTES)
            .limit_class(5)
            .limit_total(32)
            .extract(&hir);
        let opening = match prefixes.literals() {
            Some(keywords) if prefixes.min_literal_len() >= Some(MIN_KEYWORD_BYTES) => {
                Opening::OneOf(keywords.iter().map(|word| word.as_bytes().to_vec()).collect())
            }
            _ => Opening::Loose,
        };
        Self { hir, opening }
    }

    pub fn exact(text: &str) -> Self {
        Self::new(Hir::literal(text.as_bytes()))
    }

    pub fn caseless(text: &str) -> Self {
        let either_case = |letter: char| {
            let Ok(byte @ ..0x80) = u8::try_from(letter) else {
                return Hir::literal(letter.to_string().into_bytes());
            };
            let mut class = ClassBytes::new([ClassBytesRange::new(byte, byte)]);
            class.case_fold_simple();
            Hir::class(Class::Bytes(class))
        };
        Self {
            hir: Hir::concat(text.chars().map(either_case).collect()),
            opening: Opening::Caseless(text.as_bytes().into()),
        }
    }
}

/// Which of a match's bytes `possible_bytes` is asked about.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    First,
    Anywhere,
}

/// Every byte that a match can have in that place, and perhaps a few more.
pub fn possible_bytes(hir: &Hir, place: Place) -> ClassBytes {
    let range = |first, last| ClassBytesRange::new(first, last);
    let union = |parts: &[Hir]| {
        let classes: Vec<_> = parts.iter().map(|part| possible_bytes(part, place)).collect();
        ClassBytes::new(classes.iter().flat_map(ClassBytes::iter).copied())
    };
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => ClassBytes::empty(),
        HirKind::Literal(literal) => {
            let count = if place == Place::First { 1 } else { usize::MAX };
            ClassBytes::new(literal.0.iter().take(count).map(|&byte| range(byte, byte)))
        }
        HirKind::Class(Class::Bytes(class)) => class.clone(),
        HirKind::Class(Class::Unicode(class)) => {
            let ascii = class.iter().filter(|chars| chars.start().is_ascii());
            let ascii =
                ascii.map(|chars| range(chars.start() as u8, chars.end().min('\x7f') as u8));
            let lowest_other = if place == Place::First { 0xc2 } else { 0x80 };
            ClassBytes::new(ascii.chain((!class.is_ascii()).then(|| range(lowest_other, 0xff))))
        }
        HirKind::Repetition(repetition) => possible_bytes(&repetition.sub, place),
        HirKind::Capture(capture) => possible_bytes(&capture.sub, place),
        HirKind::Concat(parts) if place == Place::First => {
            let takes_a_byte = |part: &Hir| part.properties().minimum_len() > Some(0);
            union(parts.split_inclusive(takes_a_byte).next().unwrap_or_default())
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => union(parts),
    }
}
