//! Telephone numbers. They have no checksum, so one counts only if it is written as nothing else
//! is, or stands beside a word such as "phone".

use std::ops::Range;

use super::number::{self, Attached, DigitGroups};
use crate::reader::{TextReader, is_among};

const WORDS_BEFORE: &str = "phone phones telephone tel mobile cell cellphone fax call called dial \
    ring sms whatsapp hotline landline desk msisdn telefon telefono";
const WORDS_AFTER: &str = "phone mobile cell fax office home work";

pub fn read(reader: &TextReader, first_digit: usize) -> Option<Range<usize>> {
    let before = reader.before(first_digit, 2);
    let opening = ["(+", "+(", "+", "("].into_iter().find(|it| before.ends_with(it)).unwrap_or("");
    let mut start = first_digit - opening.len();
    reader.may_mask_from(start);
    if number::attached_before(reader, start) == Attached::Wholly {
        return None;
    }

    // A country or area code may stand in brackets: `(020) 7946 0000`, `+44 (0)20 7946 0000`.
    let digits_from = |at| reader.run(at, 5, |it| it.is_ascii_digit());
    let first_end = digits_from(first_digit);
    let second = number::after_spacing(reader, first_end).unwrap_or(first_end);
    let bracketed = match opening.contains('(') {
        true => reader.after(first_end, ")"),
        false if opening == "+" || first_end == first_digit + 1 => {
            reader.after(second, "(").and_then(|at| reader.after(digits_from(at), ")"))
        }
        false => None,
    };
    if bracketed.is_none() && opening.starts_with('(') {
        start += 1;
    }
    let rest = bracketed.map_or(first_digit, |at| number::after_spacing(reader, at).unwrap_or(at));
    let all = DigitGroups::read(reader, rest, false);
    let groups = all.places();
    let end = groups.last()?.end;
    let text = reader.slice(start..end);
    let count = text.bytes().filter(u8::is_ascii_digit).count();
    if !(7..=15).contains(&count) || is_something_else(reader, groups) {
        return None;
    }
    let end = extension(reader, end).unwrap_or(end);
    if number::attached_after(reader, end) == Attached::Wholly
        || reader.is(end, |it| it == b':') && reader.is(end + 1, |it| it.is_ascii_digit())
    {
        return None;
    }

    let has = |lengths| number::has_lengths(groups, lengths);
    let is_unmistakable = match opening.contains('+') {
        true => count >= 8 && !text.starts_with("+0"),
        false if bracketed.is_some() => count >= 8 && groups.len() >= 2,
        // North American, and then national numbers behind a trunk or exit code.
        false => {
            (has(&[3, 3, 4]) || has(&[1, 3, 3, 4]) && text.starts_with('1'))
                || text.starts_with('0')
                    && count >= 10
                    && groups.len() >= 2
                    && groups.iter().all(|it| it.len() >= 2)
                    && !text.starts_with("000")
        }
    };
    let continues_number =
        reader.before(start, 2).as_bytes().first().is_some_and(u8::is_ascii_digit)
            && reader.before(start, 1) == " "
            && opening.is_empty();
    let is_phone = is_unmistakable && !continues_number
        || number::follows(reader, start, 4, WORDS_BEFORE)
        || groups.len() >= 2 && precedes_word(reader, end);
    is_phone.then_some(start..end)
}

/// A date, an IP address or a fraction.
fn is_something_else(reader: &TextReader, groups: &[Range<usize>]) -> bool {
    let is_year =
        |it: &Range<usize>| it.len() == 4 && matches!(&reader.slice(it.clone())[..2], "19" | "20");
    let has_dots = groups.len() > 1 && reader.slice(groups[0].end..groups[1].start) == ".";
    match groups {
        [year, month, day, ..] if is_year(year) && month.len() <= 2 && day.len() <= 2 => true,
        [day, month, year, ..] if is_year(year) && month.len() <= 2 && day.len() <= 2 => true,
        [_, _, _, _] => has_dots && groups.iter().all(|it| it.len() <= 3),
        [_, _] => has_dots,
        _ => false,
    }
}

fn extension(reader: &TextReader, end: usize) -> Option<usize> {
    let start = reader.after_any(end, &["x", " x", " ext. ", " ext ", " ext."])?;
    Some(reader.run(start, 6, |it| it.is_ascii_digit())).filter(|&it| it > start)
}

fn precedes_word(reader: &TextReader, end: usize) -> bool {
    let start = reader.run(end, 2, |it| b" -(".contains(&it));
    let word = reader.slice(start..reader.run(start, 10, |it| it.is_ascii_alphabetic()));
    is_among(word.as_bytes(), WORDS_AFTER)
}
