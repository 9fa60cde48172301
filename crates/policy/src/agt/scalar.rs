//! Values as AGT reads them, which is by YAML 1.1. Unquoted text that it would turn into something
//! that nobody meant is refused.

use std::cell::OnceCell;
use std::sync::LazyLock;

use doorward_value::{Value, json};
use regex::RegexSet;

use crate::data::number;
use crate::syntax::mistake::{Mistake, MistakeReport, quoted};
use crate::syntax::source::Source;
use crate::syntax::yaml::{Spot, YamlScalar};

#[derive(Clone, Copy)]
enum ScalarForm {
    Decimal,
    Radix(u32),
    /// Numeric in JSON, and text in YAML 1.1.
    Exponent,
    Misread(&'static str),
}

/// The first that fits decides.
const FORMS: [(&str, ScalarForm); 10] = [
    (r"[-+]?0[0-7_]+", ScalarForm::Misread("an octal number")),
    (r"[-+]?(0|[1-9][0-9_]*)", ScalarForm::Decimal),
    (r"([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?", ScalarForm::Decimal),
    (r"[-+]?0x[0-9a-fA-F_]+", ScalarForm::Radix(16)),
    (r"[-+]?0b[01_]+", ScalarForm::Radix(2)),
    (r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][-+]?[0-9]+", ScalarForm::Exponent),
    (r"0o[0-7]+|[-+]\.[0-9]+", ScalarForm::Misread("text, not a number")),
    (
        r"[-+]?([1-9][0-9_]*(:[0-5]?[0-9])+|[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*)",
        ScalarForm::Misread("a number in base 60"),
    ),
    (
        r"[0-9]{4}-([0-9]{2}-[0-9]{2}|[0-9]{1,2}-[0-9]{1,2}([Tt]| +)[0-9]{1,2}:[0-9]{2}:[0-9]{2}.*)",
        ScalarForm::Misread("a date, which equals no argument"),
    ),
    (
        r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
        ScalarForm::Misread("a number that JSON does not have"),
    ),
];

static FORM_SET: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(FORMS.map(|(form, _)| format!("^(?:{form})$"))).expect("the forms are valid")
});

pub(crate) struct AgtValueReader<'a> {
    source: &'a Source,
    is_json: OnceCell<bool>,
}

impl<'a> AgtValueReader<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, is_json: OnceCell::new() }
    }

    pub fn read(&self, spot: Spot, report: &mut MistakeReport) -> Option<Value> {
        if let Some(scalar) = spot.scalar() {
            let value = self.scalar(scalar, spot, report);
            return report.keep(value);
        }
        if spot.is_list() {
            return spot.items().map(|item| self.read(item, report)).collect();
        }
        let members =
            spot.keys().map(|key| Some((key.to_owned(), self.read(spot.at(key), report)?)));
        members.collect::<Option<_>>().map(Value::Object)
    }

    fn scalar(
        &self,
        scalar: &YamlScalar,
        spot: Spot,
        report: &mut MistakeReport,
    ) -> Result<Value, Mistake> {
        let text = scalar.text.as_str();
        let misread = |meaning: &str| {
            spot.mistake(format!("AGT's YAML reads {} as {meaning}", quoted(text)))
                .help("put it in quotes if it is text, or write a number in plain digits")
        };
        if scalar.quoted {
            return Ok(text.into());
        }
        if scalar.is_null() {
            return Ok(Value::Null);
        }
        if let Some(boolean) = scalar.boolean() {
            return Ok(boolean.into());
        }
        let yes = matches!(text, "yes" | "Yes" | "YES" | "on" | "On" | "ON");
        if yes || matches!(text, "no" | "No" | "NO" | "off" | "Off" | "OFF") {
            let mistake = misread(&format!("`{yes}`"));
            report.warn(mistake.help(format!("put it in quotes if it is text, or write `{yes}`")));
            return Ok(yes.into());
        }
        let Some(form) = FORM_SET.matches(text).into_iter().next() else { return Ok(text.into()) };
        let digits = text.trim_start_matches('+').replace('_', "");
        let number = match FORMS[form].1 {
            ScalarForm::Misread(meaning) => return Err(misread(meaning)),
            ScalarForm::Exponent if !self.is_json() => return Err(misread("text, not a number")),
            ScalarForm::Decimal | ScalarForm::Exponent => digits
                .parse()
                .ok()
                .or_else(|| doorward_value::Number::from_f64(digits.parse().ok()?)),
            ScalarForm::Radix(radix) => {
                let prefix = if radix == 16 { "0x" } else { "0b" };
                i64::from_str_radix(&digits.replacen(prefix, "", 1), radix)
                    .ok()
                    .map(doorward_value::Number::whole)
            }
        };
        let number = number.filter(|number| number::is_in_range(number.as_str()));
        number.map(Value::Number).ok_or_else(|| spot.mistake("this number is out of range"))
    }

    fn is_json(&self) -> bool {
        *self.is_json.get_or_init(|| json::parse(self.source.text.as_bytes()).is_ok())
    }
}
