//! Rules of AGT documents that never decide, or that a rule above them lets calls past.

use std::cmp::Reverse;

use doorward_value::{Map, Value};

use super::LintCheck;
use super::fields::{FieldNames, likely_intended};
use crate::agt::condition::{AgtOperator, ConditionResult};
use crate::agt::context::{AgtContext, TOOL_FIELDS};
use crate::agt::document::AgtRule;
use crate::agt::scalar::AgtValueReader;
use crate::agt::{AgtAction, Document};
use crate::syntax::mistake::{Mistake, MistakeReport, listing, quoted};
use crate::syntax::source::Source;
use crate::syntax::yaml::Spot;

/// A rule, with its test as it is written.
struct LintedAgtRule<'a> {
    rule: AgtRule,
    spot: Spot<'a>,
    operator: AgtOperator,
    value: Value,
}

/// `fields` are the arguments that the policy knows of; if it is `closed`, there are no others.
pub(crate) fn check(
    sources: &[&Source],
    fields: &FieldNames,
    closed: bool,
    is_called: &dyn Fn(&str) -> bool,
) -> Vec<(LintCheck, Mistake)> {
    let trees: Vec<_> = sources.iter().filter_map(|it| Some((*it, it.parse().ok()?))).collect();
    // The documents have loaded, so what this reports is known already.
    let report = &mut MistakeReport::default();
    let mut rules = Vec::new();
    for (source, tree) in &trees {
        let Some(document) = Document::read(source, tree.root(), report) else { continue };
        let values = AgtValueReader::new(source);
        for (rule, spot) in document.rules.into_iter().zip(tree.root().at("rules").items()) {
            let test = spot.at("condition");
            let read = test.at("operator").read(report).zip(values.read(test.at("value"), report));
            rules.extend(read.map(|(operator, value)| LintedAgtRule {
                rule,
                spot,
                operator,
                value,
            }));
        }
    }
    rules.sort_by_key(|it| Reverse(it.rule.priority));

    let mut known = fields.clone();
    known.extend(TOOL_FIELDS.into_iter().chain(["agent_id", "args"]));
    let mut found = Vec::new();
    for (place, written) in rules.iter().enumerate() {
        let stray = written.stray_field(&known, closed).map(|it| (LintCheck::UnknownField, it));
        let idle = || written.idle(is_called).map(|it| (LintCheck::NeverFires, it));
        let shadowed = || written.shadowed(&rules[..place]).map(|it| (LintCheck::Shadowed, it));
        found.extend(stray.or_else(idle).or_else(shadowed));
    }
    found
}

impl LintedAgtRule<'_> {
    /// One name for the fields that mean the same at the gate.
    fn subject(&self) -> &str {
        let field = self.rule.condition.field.as_str();
        if TOOL_FIELDS.contains(&field) {
            "tool"
        } else {
            field.strip_prefix("args.").unwrap_or(field)
        }
    }

    fn stray_field(&self, known: &FieldNames, closed: bool) -> Option<Mistake> {
        let field = self.subject();
        let first = field.split('.').next().unwrap_or(field);
        if known.contains(field) || known.contains(first) {
            return None;
        }
        let trimmed = Some(field.trim()).filter(|it| *it != field);
        let meant = likely_intended(first, known).or(trimmed);
        let effect = match self.operator {
            AgtOperator::Ne | AgtOperator::NotIn if !self.rule.action.permits() => {
                "refuses every call"
            }
            _ => "never matches",
        };
        let why = format!(
            "no tool is known to have the field {}, and without it the rule {} {effect}",
            quoted(&self.rule.condition.field),
            quoted(&self.rule.name)
        );
        let help = meant.map_or("correct it, or add it to a tool's schema".into(), |it| {
            format!("did you mean `{it}`?")
        });
        (closed || meant.is_some())
            .then(|| self.spot.at("condition").at("field").mistake(why).help(help))
    }

    fn idle(&self, is_called: &dyn Fn(&str) -> bool) -> Option<Mistake> {
        // `action` may be an argument, too.
        let tools =
            self.rule.condition.tools().filter(|_| self.rule.condition.field != "action")?;
        let (name, listed) = (quoted(&self.rule.name), listing(&tools));
        let why = format!("the rule {name} can never fire: no role is granted {listed}");
        (!tools.is_empty() && !tools.into_iter().any(is_called))
            .then(|| self.spot.at("condition").at("value").mistake(why))
    }

    fn shadowed(&self, earlier: &[Self]) -> Option<Mistake> {
        let whole = earlier.iter().find(|other| other.covers(self));
        let refuses = !self.rule.action.permits();
        let other =
            whole.or_else(|| earlier.iter().find(|other| refuses && other.lets_past(self)))?;
        let (name, other_name) = (quoted(&self.rule.name), quoted(&other.rule.name));
        let how = match (whole, other.rule.action) {
            (Some(_), _) => "comes first, and decides every call that it matches",
            (None, AgtAction::Audit) => "comes first, and an `audit` allows a call that both match",
            (None, _) => "comes first, and allows a call that both match",
        };
        let mistake = self
            .spot
            .at("name")
            .mistake(format!("the rule {name} is shadowed: {other_name} {how}"));
        let (file, line) = (other.spot.file, other.spot.line());
        Some(mistake.help(format!("{other_name} is at {file}:{line}; the higher `priority` decides, and then the earlier rule")))
    }

    /// The only values that it matches, if it lists them.
    fn listed(&self) -> Option<&[Value]> {
        match (self.operator, &self.value) {
            (AgtOperator::Eq, value) => Some(std::slice::from_ref(value)),
            (AgtOperator::In, Value::Array(values)) => Some(values),
            _ => None,
        }
    }

    fn matches(&self, value: &Value) -> bool {
        if let Some(listed) = self.listed().filter(|_| value.is_string()) {
            return listed.contains(value);
        }
        let members = Map::from_iter([(self.rule.condition.field.clone(), value.clone())]);
        self.rule.condition.ask(&AgtContext::plain(&members)) == ConditionResult::Yes
    }

    /// Whether it matches everything that `other` does.
    fn covers(&self, other: &Self) -> bool {
        use AgtOperator::{Contains, Gt, Gte, Lt, Lte, Matches};
        let matches_all =
            self.operator == Matches && [".", ".*", ".+", ""].iter().any(|it| self.value == *it);
        if self.subject() != other.subject() {
            return matches_all && self.subject() == "tool";
        }
        match (other.listed(), self.operator, other.operator) {
            (Some(values), ..) => !values.is_empty() && values.iter().all(|it| self.matches(it)),
            _ if matches_all || (self.operator, &self.value) == (other.operator, &other.value) => {
                true
            }
            (_, Gt | Gte, Gt | Gte) | (_, Lt | Lte, Lt | Lte) => self.matches(&other.value),
            (_, Contains, Contains) => other.value.is_string() && self.matches(&other.value),
            _ => false,
        }
    }

    /// Whether it allows some of the calls that `refusal` is about, other than as a plain exception.
    fn lets_past(&self, refusal: &Self) -> bool {
        use AgtOperator::{Gt, Gte, Lt, Lte};
        if !self.rule.action.permits() || self.subject() != refusal.subject() {
            return self.rule.action.permits();
        }
        let is_exception =
            self.rule.action == AgtAction::Allow && self.rule.priority > refusal.rule.priority;
        match (self.listed(), refusal.listed(), self.operator, refusal.operator) {
            (_, Some(values), ..) => values.iter().any(|it| self.matches(it)),
            _ if is_exception => false,
            (Some(values), ..) => values.iter().any(|it| refusal.matches(it)),
            (.., Gt | Gte, Lt | Lte) | (.., Lt | Lte, Gt | Gte) => {
                self.matches(&refusal.value) && refusal.matches(&self.value)
            }
            (.., Gt | Gte, Gt | Gte) | (.., Lt | Lte, Lt | Lte) => true,
            _ => false,
        }
    }
}
