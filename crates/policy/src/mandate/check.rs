//! The checks that compare evidence with criteria.

use chrono::{DateTime, Utc};
use doorward_value::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::form::{ObjectSchema, at_most, number, same, time};
use crate::data::number::ExactNumber;
use crate::file::WrittenCheck;
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;

#[derive(Debug)]
pub(super) struct EvidenceCheck {
    pub evidence: Option<String>,
    pub criterion: String,
    test: EvidenceTest,
    pub sentence: String,
}

#[derive(Debug, PartialEq)]
enum EvidenceTest {
    Equal,
    Within(ExactNumber),
    WithinPercent(ExactNumber),
    AtMost,
    Before,
}

/// The result of one check. It holds no value of the criteria or the evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    /// The criterion.
    pub name: String,
    /// What was tested, in words.
    pub check: String,
    pub passed: bool,
}

impl CheckResult {
    /// What was found, in words: the test itself, or its opposite.
    pub fn finding(&self) -> String {
        match self.check.split_once(" equals ") {
            _ if self.passed => self.check.clone(),
            Some((evidence, criterion)) => format!("{evidence} does not equal {criterion}"),
            None => self.check.replacen(" is ", " is not ", 1),
        }
    }
}

impl EvidenceCheck {
    pub fn compile(
        written: &WrittenCheck,
        spot: Spot,
        criteria: &ObjectSchema,
        evidence: &ObjectSchema,
    ) -> Result<Self, Mistake> {
        let (key, criterion, test, verb) =
            match (&written.equal, &written.within, &written.at_most, &written.before) {
                (Some(it), None, None, None) => ("equal", it, EvidenceTest::Equal, "equals".into()),
                (Some(it), Some(margin), None, None) => {
                    let test = tolerance(margin, spot.at("within"))?;
                    ("equal", it, test, format!("is within {margin} of"))
                }
                (None, None, Some(it), None) => {
                    ("at_most", it, EvidenceTest::AtMost, "is at most".into())
                }
                (None, None, None, Some(it)) => {
                    ("before", it, EvidenceTest::Before, "is before".into())
                }
                _ => {
                    let why = "a check takes exactly one of `equal`, `at_most` and `before`";
                    return Err(spot.mistake(why).help("`within` goes with `equal`"));
                }
            };
        criteria.check_member(criterion, spot.at(key))?;
        let subject = match &written.evidence {
            Some(field) => {
                evidence.check_member(field, spot.at("evidence"))?;
                format!("evidence.{field}")
            }
            None if test == EvidenceTest::Before => "the receipt".to_owned(),
            None => return Err(spot.mistake("missing key `evidence`")),
        };
        Ok(Self {
            sentence: format!("{subject} {verb} criteria.{criterion}"),
            evidence: written.evidence.clone(),
            criterion: criterion.clone(),
            test,
        })
    }

    /// `None` if either side left out its member, which its schema then allows.
    pub fn run(
        &self,
        criteria: &Value,
        evidence: &Value,
        now: DateTime<Utc>,
    ) -> Option<CheckResult> {
        let committed = criteria.get(&self.criterion)?;
        let passed = match &self.evidence {
            Some(field) => self.test.passes(evidence.get(field)?, committed) == Some(true),
            None => time(committed).is_some_and(|deadline| now < deadline),
        };
        Some(CheckResult { name: self.criterion.clone(), check: self.sentence.clone(), passed })
    }

    pub fn wants_equality(&self) -> bool {
        self.test == EvidenceTest::Equal
    }
}

impl EvidenceTest {
    /// `None` for values of the wrong sort.
    fn passes(&self, delivered: &Value, committed: &Value) -> Option<bool> {
        let gap = || Some(magnitude(number(delivered)?.plus(&number(committed)?.negated())?));
        Some(match self {
            Self::Equal => same(delivered, committed),
            Self::AtMost => at_most(delivered, committed),
            Self::Within(margin) => gap()? <= *margin,
            Self::WithinPercent(percent) => {
                gap()?.times(&100.into())? <= magnitude(number(committed)?).times(percent)?
            }
            Self::Before => time(delivered)? < time(committed)?,
        })
    }
}

fn magnitude(number: ExactNumber) -> ExactNumber {
    if number.is_negative() { number.negated() } else { number }
}

fn tolerance(text: &str, spot: Spot) -> Result<EvidenceTest, Mistake> {
    let margin = |digits| ExactNumber::parse(digits).filter(|margin| !margin.is_negative());
    let test = match text.strip_suffix('%') {
        Some(digits) => margin(digits).map(EvidenceTest::WithinPercent),
        None => margin(text).map(EvidenceTest::Within),
    };
    test.ok_or_else(|| spot.mistake("a tolerance is a number from 0, such as `0.05` or `2%`"))
}
