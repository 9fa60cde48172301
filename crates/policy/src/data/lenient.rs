//! What a forgiving tool would make of text. A rule about `4000` has to reckon with `"4,000"`.

use super::number::ExactNumber;

pub(crate) fn number(text: &str) -> Option<ExactNumber> {
    let text = text.trim();
    if text.contains(['_', ',']) {
        return ExactNumber::parse(&text.replace(['_', ','], ""));
    }
    ExactNumber::parse(text)
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    if among(["true", "yes", "on", "1"]) {
        return Some(true);
    }
    among(["false", "no", "off", "0"]).then_some(false)
}
