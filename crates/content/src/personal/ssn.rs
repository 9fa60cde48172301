//! US social security numbers: an area, a group and a serial of three, two and four digits.

use std::ops::Range;

use super::number::{self, Attached, DigitGroups};
use crate::reader::TextReader;

const WORDS: &str = "ssn ssns ss social tin itin taxpayer";

pub fn read(reader: &TextReader, start: usize) -> Option<Range<usize>> {
    reader.may_mask_from(start);
    let all = DigitGroups::read(reader, start, true);
    let is_spaced = all.places().first()?.len() == 3;
    let groups = all.places().get(..if is_spaced { 3 } else { 1 })?;
    if !number::has_lengths(groups, if is_spaced { &[3, 2, 4] } else { &[9] }) {
        return None;
    }
    let end = groups.last()?.end;
    let attached = number::attached_before(reader, start).max(number::attached_after(reader, end));
    let digits = number::digits(reader, groups);
    let (area, group, serial) = (&digits[..3], &digits[3..5], &digits[5..]);
    let can_be_issued =
        !matches!(area, "000" | "666") && area < "900" && group != "00" && serial != "0000";
    let is_ssn = is_spaced && can_be_issued && attached == Attached::No
        || attached != Attached::Wholly && number::follows(reader, start, 5, WORDS);
    is_ssn.then_some(start..end)
}
