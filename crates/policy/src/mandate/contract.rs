//! Contract types: what can be committed to, what counts as evidence, and how the two compare.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
use doorward_value::Value;

use super::binding::{self, Bindings};
use super::check::{CheckResult, EvidenceCheck};
use super::form::{self, ObjectSchema};
use crate::file::WrittenContract;
use crate::syntax::mistake::{Mistake, MistakeReport, quoted};
use crate::syntax::yaml::{Spot, YamlTree};

/// One type of commitment.
#[derive(Debug)]
pub struct Contract {
    pub name: String,
    pub description: String,
    pub criteria: ObjectSchema,
    pub evidence: ObjectSchema,
    deadline: Option<String>,
    pub(super) bindings: Bindings,
    checks: Vec<EvidenceCheck>,
}

impl Contract {
    fn compile(name: &str, written: &WrittenContract, section: Spot) -> Result<Self, Mistake> {
        // The name stands unquoted in paths and command lines.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if !name.starts_with(char::is_alphanumeric) || !name.bytes().all(is_plain) {
            let why = "a contract type's name is letters and digits, with `-`, `_` or `.`";
            return Err(section.key(name).mistake(why));
        }
        let (spot, examples) = (section.at(name), &written.examples);
        let criteria =
            ObjectSchema::compile("criteria", &written.criteria, &examples.criteria, spot)?;
        let evidence =
            ObjectSchema::compile("evidence", &written.evidence, &examples.evidence, spot)?;
        if let Some(deadline) = &written.deadline {
            criteria.check_member(deadline, spot.at("deadline"))?;
        }
        let checks = written.checks.iter().zip(spot.at("checks").items());
        let checks =
            checks.map(|(check, spot)| EvidenceCheck::compile(check, spot, &criteria, &evidence));
        Ok(Self {
            name: name.to_owned(),
            description: written.description.trim().to_owned(),
            deadline: written.deadline.clone(),
            bindings: binding::compile(
                &written.bind,
                spot.at("bind"),
                &criteria,
                &Bindings::new(),
            )?,
            checks: checks.collect::<Result<_, _>>()?,
            criteria,
            evidence,
        })
    }

    /// The deadline that `criteria` set, if any, or why it cannot be met at `now`.
    pub fn deadline(
        &self,
        criteria: &Value,
        now: DateTime<Utc>,
    ) -> Result<Option<DateTime<Utc>>, String> {
        let given = self.deadline.as_ref().and_then(|name| Some((name, criteria.get(name)?)));
        let Some((name, given)) = given else { return Ok(None) };
        match form::time(given) {
            Some(deadline) if deadline > now => Ok(Some(deadline)),
            Some(_) => {
                Err(format!("`criteria.{name}` has passed; it is now {}", now.format("%FT%TZ")))
            }
            None => Err(format!("`criteria.{name}` is not a time such as 2030-01-31T17:00:00Z")),
        }
    }

    /// The result of each check that applies, for a receipt filed at `now`.
    pub fn verify(
        &self,
        criteria: &Value,
        evidence: &Value,
        now: DateTime<Utc>,
    ) -> Vec<CheckResult> {
        self.checks.iter().filter_map(|check| check.run(criteria, evidence, now)).collect()
    }

    /// The checks, in words.
    pub fn checks(&self) -> impl Iterator<Item = &str> {
        self.checks.iter().map(|check| check.sentence.as_str())
    }

    /// The outline of the evidence that would fulfil `criteria`.
    pub fn evidence_for(&self, criteria: &Value) -> Value {
        let repeated =
            self.checks.iter().filter(|check| check.wants_equality()).filter_map(|it| {
                Some((it.evidence.clone()?, criteria.get(&it.criterion)?.clone()))
            });
        self.evidence.template(repeated.collect())
    }
}

/// A policy's own contract types. The built-in ones are compiled only if they are asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contracts(Vec<Arc<Contract>>);

static BUILT_IN: LazyLock<Vec<Arc<Contract>>> = LazyLock::new(|| {
    const SOUND: &str = "the built-in contract types are tested";
    let tree = YamlTree::parse("built_in.yaml", include_str!("built_in.yaml")).expect(SOUND);
    let written: BTreeMap<String, WrittenContract> =
        tree.root().read(&mut MistakeReport::default()).expect(SOUND);
    let compiled = written.iter().map(|(name, it)| Contract::compile(name, it, tree.root()));
    compiled.map(|contract| Arc::new(contract.expect(SOUND))).collect()
});

impl Contracts {
    /// These types, and after them those that are `written`.
    pub fn with(
        &self,
        written: BTreeMap<&str, (&WrittenContract, Spot)>,
        report: &mut MistakeReport,
    ) -> Self {
        let compiled = written.into_iter().filter_map(|(name, (contract, section))| {
            if BUILT_IN.iter().any(|built_in| built_in.name == name) {
                let mistake = section.key(name).mistake(format!("{} is built in", quoted(name)));
                report.error(mistake.help("give your own type another name"));
            }
            if self.0.iter().any(|earlier| earlier.name == name) {
                let mistake =
                    section.key(name).mistake(format!("the root policy defines {}", quoted(name)));
                report.error_if_new(mistake.help("give your own type another name"));
                return None;
            }
            report.keep(Contract::compile(name, contract, section)).map(Arc::new)
        });
        Self(self.0.iter().cloned().chain(compiled).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Contract>> {
        BUILT_IN.iter().chain(&self.0)
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Contract>> {
        self.all().find(|contract| contract.name == name)
    }
}
