//! Payment card numbers: 12 to 19 digits that pass the Luhn check.
//!
//! One number in ten passes by chance. So a number must also start as an issuer's do and have that
//! issuer's length, or else follow a word such as "card".

use std::ops::{Range, RangeInclusive};

use super::number::{self, Attached, DigitGroups};
use crate::reader::TextReader;

const WORDS: &str = "card cards cardnumber cardno creditcard cc ccn ccnum pan credit debit visa \
    mastercard amex maestro karte kreditkarte carte tarjeta carta kaart";

/// The first four digits, and the lengths that go with them.
const ISSUERS: &[(RangeInclusive<u16>, &[usize])] = &[
    (4000..=4999, &[13, 16, 19]), // Visa
    (5100..=5599, &[16]),         // Mastercard
    (2221..=2720, &[16]),         // Mastercard
    (3400..=3499, &[15]),         // American Express
    (3700..=3799, &[15]),         // American Express
    (3000..=3059, &[14, 16]),     // Diners Club
    (3600..=3699, &[14, 16]),     // Diners Club
    (3800..=3999, &[14, 16]),     // Diners Club
    (3500..=3599, &[16, 19]),     // JCB
    (1800..=1800, &[15]),         // JCB, older cards
    (2131..=2131, &[15]),         // JCB, older cards
    (2200..=2205, &[16, 19]),     // Mir
    (6000..=6999, &[16]),         // Discover, UnionPay, RuPay, Maestro
    (6200..=6299, &[17, 18, 19]), // UnionPay
    (5000..=5099, &[16]),         // Maestro, Dankort, Elo
    (5600..=5899, &[16]),         // Maestro
    (5018..=5020, MAESTRO_LENGTHS),
    (5038..=5038, MAESTRO_LENGTHS),
    (5893..=5893, MAESTRO_LENGTHS),
    (6304..=6304, MAESTRO_LENGTHS),
    (6759..=6763, MAESTRO_LENGTHS),
];
const MAESTRO_LENGTHS: &[usize] = &[12, 13, 14, 15, 17, 18, 19];

pub fn read(reader: &TextReader, start: usize) -> Option<Range<usize>> {
    reader.may_mask_from(start);
    if reader.run(start, 4, |it| it.is_ascii_digit()) < start + 4 {
        return None;
    }
    let before =
        Some(number::attached_before(reader, start)).filter(|it| *it != Attached::Wholly)?;
    let groups = DigitGroups::read(reader, start, true);
    // An expiry date or a security code may follow.
    (1..=groups.places().len()).rev().find_map(|count| {
        let (last, others) = groups.places()[..count].split_last()?;
        let length = number::digit_count(others) + last.len();
        if !(12..=19).contains(&length) || others.iter().any(|it| !(3..=8).contains(&it.len())) {
            return None;
        }
        if others.len() == 1 && reader.slice(start..last.end).contains('.') {
            return None;
        }
        let digits = number::digits(reader, &groups.places()[..count]);
        let after = number::attached_after(reader, last.end);
        let is_card = after != Attached::Wholly
            && passes_luhn(&digits)
            && (before == Attached::No
                && after == Attached::No
                && has_issuer(&digits)
                && !continues_table(reader, start)
                || number::follows(reader, start, 6, WORDS));
        is_card.then_some(start..last.end)
    })
}

fn has_issuer(digits: &str) -> bool {
    let first = digits[..4].parse().unwrap_or_default();
    ISSUERS.iter().any(|(range, lengths)| range.contains(&first) && lengths.contains(&digits.len()))
}

/// Whether two long numbers come just before, and not both could be cards.
fn continues_table(reader: &TextReader, start: usize) -> bool {
    let words = reader.before(start, 128).rsplit(|it: char| !it.is_alphanumeric());
    let earlier: Vec<_> = words.filter(|it| !it.is_empty()).take(2).collect();
    let is_long = |word: &&str| word.len() >= 14 && word.bytes().all(|it| it.is_ascii_digit());
    earlier.len() == 2 && earlier.iter().all(is_long) && !earlier.into_iter().all(passes_luhn)
}

fn passes_luhn(digits: &str) -> bool {
    let weighted = digits.bytes().rev().enumerate().map(|(at, digit)| {
        let value = u32::from(digit - b'0') << (at % 2);
        value / 10 + value % 10
    });
    let sum: u32 = weighted.sum();
    sum > 0 && sum.is_multiple_of(10)
}
