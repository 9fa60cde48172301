//! International bank account numbers (ISO 13616): a country, two check digits and an account.

use std::ops::Range;

use super::number;
use crate::reader::{TextReader, ends_in_escape};

/// Each length, with the countries whose IBANs have it.
const LENGTHS: [(usize, &str); 18] = [
    (15, "NO"),
    (16, "BE"),
    (18, "DK FI FK FO GL NL SD"),
    (19, "MK SI"),
    (20, "AT BA EE KZ LT LU MN XK"),
    (21, "CH HR LI LV"),
    (22, "BG BH CR DE GB GE IE ME RS VA"),
    (23, "AE GI IL IQ OM SO TL"),
    (24, "AD CZ ES MD PK RO SA SE SK TN VG"),
    (25, "LY PT ST"),
    (26, "IS TR"),
    (27, "BI DJ FR GR IT MC MR SM"),
    (28, "AL AZ BY CY DO GT HN HU LB NI PL SV"),
    (29, "BR EG PS QA UA"),
    (30, "JO KW MU YE"),
    (31, "MT SC"),
    (32, "LC"),
    (33, "RU"),
];

/// `check` is the place of the check digits.
pub fn read(reader: &TextReader, check: usize) -> Option<Range<usize>> {
    let [before @ .., first, second] = reader.before(check, 40).as_bytes() else { return None };
    if !first.is_ascii_alphabetic()
        || !second.is_ascii_alphabetic()
        || before.last().is_some_and(u8::is_ascii_alphanumeric) && !ends_in_escape(before)
    {
        return None;
    }
    let mut compact = vec![*first, *second];
    let length = length_in(&compact)?;
    reader.may_mask_from(check - 2);
    let mut end = check;
    while compact.len() < length {
        end = number::after_spacing(reader, end).unwrap_or(end);
        compact.push(reader.byte(end).filter(u8::is_ascii_alphanumeric)?);
        end += 1;
    }
    let is_whole = !reader.is(end, |it| it.is_ascii_alphanumeric());
    (is_whole && is_valid(&compact)).then_some(check - 2..end)
}

pub fn is_valid(compact: &[u8]) -> bool {
    let Some((opening, account)) = compact.split_at_checked(4) else { return false };
    let remainder = account.iter().chain(opening).try_fold(0, |so_far, &byte| {
        let value = char::from(byte).to_digit(36)?;
        Some((so_far * if value < 10 { 10 } else { 100 } + value) % 97)
    });
    remainder == Some(1)
        && length_in(&opening[..2]) == Some(compact.len())
        && opening[2..].iter().all(u8::is_ascii_digit)
}

fn length_in(country: &[u8]) -> Option<usize> {
    let lists = |countries: &str| {
        countries.as_bytes().chunks(3).any(|it| it[..2].eq_ignore_ascii_case(country))
    };
    LENGTHS.iter().find(|(_, countries)| lists(countries)).map(|(length, _)| *length)
}
