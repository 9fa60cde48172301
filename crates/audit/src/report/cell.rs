//! One value of a report.

use std::fmt;

use chrono::{DateTime, Utc};
use doorward_value::Value;
use rust_decimal::Decimal;

use crate::arguments::decimal;
use crate::visible;

/// Within the 32,767 UTF-16 units that a spreadsheet's cell takes. The bundle has the rest.
const MAX_CHARACTERS: usize = 8000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum ReportCell {
    #[default]
    Empty,
    /// It has no hidden character, and no control character but a line break.
    Text(String),
    Number(Decimal),
    Time(DateTime<Utc>),
}

impl ReportCell {
    pub(super) fn text(text: Option<impl AsRef<str>>) -> Self {
        let Some(text) = text.filter(|text| !text.as_ref().is_empty()) else { return Self::Empty };
        let start = clip(text.as_ref(), MAX_CHARACTERS).replace("\r\n", "\n");
        let lines: Vec<_> = start.split('\n').map(visible).collect();
        Self::Text(clip(&lines.join("\n"), MAX_CHARACTERS))
    }

    /// Amounts often come as text. Such text is a number if that loses nothing, as it would of `007`.
    pub(super) fn argument(value: &Value) -> Self {
        let number = match value {
            Value::Number(number) => decimal(number.as_str()),
            Value::String(text) => decimal(text).filter(|number| number.to_string() == *text),
            _ => None,
        };
        number.map(Self::Number).unwrap_or_else(|| match value {
            Value::String(text) => Self::text(Some(text)),
            other => Self::text(Some(other.to_string())),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::Empty
    }
}

impl fmt::Display for ReportCell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => Ok(()),
            Self::Text(text) => f.write_str(text),
            Self::Number(number) => number.fmt(f),
            Self::Time(time) => time.format("%Y-%m-%d %H:%M:%S").fmt(f),
        }
    }
}

pub(super) fn clip(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_a_number_only_where_nothing_is_lost() {
        let is_number = |json: &str| {
            matches!(ReportCell::argument(&json.parse().unwrap()), ReportCell::Number(_))
        };
        for json in ["12", "-0.50", "1e3", r#""12.50""#, r#""-3""#] {
            assert!(is_number(json), "{json}");
        }
        for json in ["1e400", "1e-400", "true", r#""007""#, r#""+1""#, r#""1e3""#, r#""1_000""#] {
            assert!(!is_number(json), "{json}");
        }
    }

    #[test]
    fn long_text_is_cut_after_its_hidden_characters_are_spelt_out() {
        let cell = ReportCell::text(Some("a\r\n\u{202e}".repeat(MAX_CHARACTERS))).to_string();
        assert!(cell.starts_with("a\n\\u202ea") && cell.ends_with('…'));
        assert_eq!(cell.chars().count(), MAX_CHARACTERS + 1);
    }
}
