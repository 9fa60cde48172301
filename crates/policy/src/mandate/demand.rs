//! A `require_mandate` rule, and what it demands of one call.

use std::sync::Arc;

use doorward_value::{Map, Value};

use super::binding::{self, Bindings, BoundArgument};
use super::contract::{Contract, Contracts};
use super::evidence::{EvidenceSources, Mapping};
use crate::cel::Facts;
use crate::file::{RuleAction, WrittenRule};
use crate::syntax::mistake::{Mistake, quoted};
use crate::syntax::yaml::Spot;
use crate::verdict::Objection;
use crate::{Code, Layer};

#[derive(Debug)]
pub(crate) struct MandateTerms {
    rule: Arc<str>,
    pub contract: Arc<Contract>,
    directive: String,
    bindings: Bindings,
    evidence: Option<EvidenceSources>,
    receipt_first: bool,
}

impl MandateTerms {
    /// Refuses the keys of a mandate rule on a rule of another sort.
    pub fn check_keys(written: &WrittenRule, spot: Spot) -> Result<(), Mistake> {
        let (strays, why): (&[&str], _) = if written.action == Some(RuleAction::RequireMandate) {
            let keys = &["models", "exec", "spawn", "resources", "prompts"];
            (keys, "does not go with `require_mandate`, which is for tools and HTTP requests")
        } else {
            let keys = &["contract", "bind", "evidence", "receipt_first"];
            (keys, "goes only with `action: require_mandate`")
        };
        match strays.iter().find(|key| spot.get(key).is_some()) {
            Some(key) => Err(spot.key(key).mistake(format!("`{key}` {why}"))),
            None => Ok(()),
        }
    }

    pub fn compile(
        rule: &Arc<str>,
        written: &WrittenRule,
        message: Option<&str>,
        spot: Spot,
        contracts: &Contracts,
    ) -> Result<Self, Mistake> {
        let name = written.contract.as_deref().ok_or_else(|| {
            spot.mistake("missing key `contract`").help("name a type, such as `ACH-TXN-v1`")
        })?;
        let contract = contracts.get(name).ok_or_else(|| {
            let spot = spot.get("contract").unwrap_or_else(|| spot.at("contractType"));
            let mistake = spot.mistake(format!("no contract type is named {}", quoted(name)));
            mistake.suggest(name, contracts.all().map(|contract| contract.name.as_str()))
        })?;
        let evidence = written.evidence.as_ref();
        let evidence = evidence
            .map(|it| EvidenceSources::compile(it, spot.at("evidence"), &contract.evidence));
        let generated = || {
            format!(
                "The rule `{rule}` needs a mandate of type `{name}` for this call: a record of \
                 what you commit to do."
            )
        };
        Ok(Self {
            rule: Arc::clone(rule),
            directive: message.map_or_else(generated, str::to_owned),
            bindings: binding::compile(
                &written.bind,
                spot.at("bind"),
                &contract.criteria,
                &contract.bindings,
            )?,
            evidence: evidence.transpose()?,
            receipt_first: written.receipt_first,
            contract: Arc::clone(contract),
        })
    }

    pub fn demand(self: &Arc<Self>, facts: &Facts, observed: bool) -> Demand {
        let arguments = self.bindings.iter();
        let arguments = arguments.map(|(name, it)| it.find(name, &self.contract.criteria, facts));
        Demand {
            terms: Arc::clone(self),
            arguments: arguments.collect(),
            mapping: self.evidence.as_ref().map(|sources| sources.for_call(facts)),
            observed,
        }
    }
}

/// One rule's demand that a call come with a mandate. It holds arguments; its objections do not.
#[derive(Clone, Debug)]
pub struct Demand {
    terms: Arc<MandateTerms>,
    /// One for each binding, or why there is none.
    arguments: Vec<Result<BoundArgument, String>>,
    /// Present if a door files the receipt itself.
    pub mapping: Option<Mapping>,
    pub observed: bool,
}

impl Demand {
    pub(crate) fn restate(&mut self, facts: &Facts) {
        *self = self.terms.demand(facts, self.observed);
    }

    pub(crate) fn rule(&self) -> &str {
        &self.terms.rule
    }

    pub fn contract(&self) -> &Contract {
        &self.terms.contract
    }

    /// Whether the call also has to wait for any receipt that is owed.
    pub fn receipt_first(&self) -> bool {
        self.terms.receipt_first
    }

    /// What a mandate has to commit to, as far as the call tells.
    pub fn criteria(&self) -> Map {
        let pairs = self.terms.bindings.keys().zip(&self.arguments);
        let given = pairs.filter_map(|(criterion, argument)| match argument {
            Ok(BoundArgument::Given(value)) => Some((criterion.clone(), value.clone())),
            _ => None,
        });
        given.collect()
    }

    /// Objects unless the call is the one that `criteria` committed to.
    pub fn fit(&self, criteria: &Value) -> Result<(), Objection> {
        let mismatch = |why| self.refuse(Code::MandateMismatch, &format!("The mandate {why}."));
        for ((criterion, binding), argument) in self.terms.bindings.iter().zip(&self.arguments) {
            let argument = argument.as_ref().map_err(|why| self.unbound(why))?;
            match (argument, criteria.get(criterion)) {
                (BoundArgument::Given(given), Some(committed))
                    if !binding.fits(given, committed) =>
                {
                    let places = binding.places();
                    return Err(mismatch(format!(
                        "commits to another `{criterion}` than the call has in {places}"
                    )));
                }
                (BoundArgument::Given(_), None) => {
                    return Err(mismatch(format!("leaves out the call's `{criterion}`")));
                }
                (BoundArgument::Missing, Some(_)) => {
                    return Err(self.unbound(&binding.missing(criterion)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The objection to a call that names no mandate of this type.
    pub fn unmet(&self) -> Objection {
        let directive = &self.terms.directive;
        let reason = match self.arguments.iter().find_map(|argument| argument.as_ref().err()) {
            Some(why) => format!("{directive} As it stands, no mandate can fit the call: {why}."),
            None => directive.clone(),
        };
        self.object(Code::MandateRequired, reason)
    }

    /// An objection that says `why`, and then the rule's directive.
    pub fn refuse(&self, code: Code, why: &str) -> Objection {
        self.object(code, format!("{why} {}", self.terms.directive))
    }

    pub fn object(&self, code: Code, reason: String) -> Objection {
        Objection::deny(Layer::Mandate, code, reason).by(&self.terms.rule)
    }

    /// The objection of a dry run, which knows of no mandate but one that is `supposed` to have
    /// these criteria.
    pub(crate) fn dry_run_objection(
        &self,
        named: bool,
        supposed: Option<&Value>,
    ) -> Option<Objection> {
        match supposed.map(|criteria| self.contract().criteria.read(criteria)) {
            Some(Ok(criteria)) => self.fit(&criteria).err(),
            Some(Err(why)) => Some(
                self.refuse(Code::MandateMismatch, &format!("No such mandate can exist: {why}.")),
            ),
            None if named => {
                let why = "A dry run looks up no mandate; give it the criteria to suppose.";
                Some(self.refuse(Code::MandateNotFound, why))
            }
            None => Some(self.unmet()),
        }
    }

    fn unbound(&self, why: &str) -> Objection {
        let why = format!("The call cannot be held against the mandate: {why}.");
        self.refuse(Code::MandateUnbound, &why)
    }
}
