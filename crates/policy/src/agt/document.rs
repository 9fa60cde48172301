//! Reading a document. What AGT would drop in silence is an error or a warning here.

use std::sync::Arc;

use doorward_value::Value;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::AgtAction;
use super::condition::{AgtOperator, Condition};
use super::scalar::AgtValueReader;
use crate::data::index::Indexed;
use crate::data::number::ExactNumber;
use crate::syntax::mistake::{self, Mistake, MistakeReport, quoted};
use crate::syntax::source::Source;
use crate::syntax::yaml::Spot;
use crate::verdict;

/// The keys at the top of a document.
pub(crate) const KEYS: &[&str] = &[
    "rules",
    "defaults",
    "name",
    "version",
    "description",
    "metadata",
    "disclaimer",
    "apiVersion",
    "tool_allowlist",
    "network_allowlist",
    "sandbox_mounts",
    "inherit",
    "scope",
];
const RULE_KEYS: &[&str] = &[
    "name",
    "condition",
    "action",
    "priority",
    "message",
    "description",
    "override",
    "dynamic_condition",
];
/// `action`, then settings that no decision depends on.
const DEFAULTS_KEYS: &[&str] = &[
    "action",
    "max_tokens",
    "max_tool_calls",
    "confidence_threshold",
    "max_cpu",
    "max_memory_mb",
    "timeout_seconds",
    "network_default",
    "min_trust_score",
    "max_delegation_depth",
    "allowed_namespaces",
    "require_handshake",
];

pub(crate) struct Document {
    pub(crate) rules: Vec<AgtRule>,
    pub(crate) default: AgtAction,
    pub(crate) tool_allowlist: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct AgtRule {
    pub name: Arc<str>,
    pub condition: Condition,
    pub action: AgtAction,
    pub priority: i64,
    pub reason: Arc<str>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCondition {
    field: String,
    operator: AgtOperator,
    /// Read apart, by the rules of YAML 1.1.
    #[serde(rename = "value")]
    _value: IgnoredAny,
}

impl Document {
    pub fn read(source: &Source, root: Spot, report: &mut MistakeReport) -> Option<Self> {
        report.keep(check_dialect(root))?;
        let mut reader = DocumentReader { values: AgtValueReader::new(source), report };
        reader.check_keys(root, KEYS)?;
        reader.refuse_folder_mode(root, "scope", &Value::Null);
        reader.refuse_folder_mode(root, "inherit", &Value::Bool(true));
        reader.warn_of_unenforced(root, &["network_allowlist", "sandbox_mounts"]);

        let mut default = Some(AgtAction::Deny);
        if let Some(defaults) = root.get("defaults") {
            reader.check_keys(defaults, DEFAULTS_KEYS);
            reader.warn_of_unenforced(defaults, &DEFAULTS_KEYS[1..]);
            default = defaults.get("action").map_or(default, |action| action.read(reader.report));
        }
        let mut rules = Vec::new();
        if let Some(list) = root.get("rules") {
            if !list.is_list() {
                reader.report.error(root.key("rules").mistake("`rules` must be a list"));
            }
            rules.extend(list.items().filter_map(|spot| reader.rule(spot)));
        }
        let allowlist =
            root.get("tool_allowlist").map_or(Some(Vec::new()), |list| list.read(report));
        Some(Self { rules, default: default?, tool_allowlist: allowlist? })
    }
}

impl Indexed for AgtRule {
    fn names(&self) -> Option<Vec<&str>> {
        self.condition.tools()
    }
}

fn check_dialect(root: Spot) -> Result<(), Mistake> {
    let rules = root.get("rules").into_iter().flat_map(Spot::items);
    let mut conditions = rules.filter_map(|rule| rule.get("condition"));
    let expression =
        conditions.find(|condition| condition.scalar().is_some() && !condition.is_null());
    let marker = root.keys().find(|key| {
        matches!(*key, "kind" | "spec" | "default_action" | "policies" | "intervention_points")
    });
    match expression.or(marker.map(|key| root.key(key))) {
        Some(spot) => Err(spot
            .mistake("this is written in another of AGT's dialects, which Doorward does not read")
            .help(
                "it reads documents whose conditions have a `field`, an `operator` and a `value`",
            )),
        None => Ok(()),
    }
}

struct DocumentReader<'a> {
    values: AgtValueReader<'a>,
    report: &'a mut MistakeReport,
}

impl DocumentReader<'_> {
    fn rule(&mut self, spot: Spot) -> Option<AgtRule> {
        if !self.check_keys(spot, RULE_KEYS)? {
            return None;
        }
        self.refuse_folder_mode(spot, "override", &Value::Bool(false));
        if spot.get("dynamic_condition").is_some_and(|dynamic| !dynamic.is_null()) {
            let mistake =
                spot.key("dynamic_condition").mistake("`dynamic_condition` is not supported");
            self.report.error(
                mistake
                    .help("use a Doorward rule: `when` can read `now`, and `limit` keeps totals"),
            );
        }
        let [name, condition, action] = ["name", "condition", "action"].map(|key| {
            self.report
                .keep(spot.get(key).ok_or_else(|| spot.mistake(format!("missing key `{key}`"))))
        });
        let name: String = name?.read(self.report)?;
        let message =
            spot.get("message").map_or(Some(String::new()), |text| text.read(self.report))?;
        let reason = match message.trim() {
            "" => verdict::forbidden_by(&name).into(),
            message => message.into(),
        };
        let priority = spot.get("priority").map_or(Some(0), |priority| self.priority(priority));
        let (condition, action) = (self.condition(condition?), action?.read(self.report));
        Some(AgtRule {
            name: name.into(),
            condition: condition?,
            action: action?,
            priority: priority?,
            reason,
        })
    }

    fn condition(&mut self, spot: Spot) -> Option<Condition> {
        let WrittenCondition { field, operator, .. } = spot.read(self.report)?;
        let spot = spot.at("value");
        let value = self.values.read(spot, self.report)?;
        let doubt = match (operator, &value) {
            (AgtOperator::In | AgtOperator::NotIn, Value::String(_)) => {
                Some("this is text, not a list: only whole names in it count as listed")
            }
            (AgtOperator::In, Value::Array(items)) if items.is_empty() => {
                Some("the list is empty, so the rule never matches")
            }
            (AgtOperator::Matches, Value::String(pattern)) if pattern.contains('\u{8}') => Some(
                "in double quotes `\\b` is a backspace, not a word boundary: use single quotes",
            ),
            _ => None,
        };
        if let Some(doubt) = doubt {
            self.report.warn(spot.mistake(doubt));
        }
        self.report.keep(Condition::new(field, operator, value).map_err(|why| spot.mistake(why)))
    }

    fn priority(&mut self, spot: Spot) -> Option<i64> {
        let whole = |text: &str| ExactNumber::parse(text.trim())?.whole();
        let priority = match self.values.read(spot, self.report)? {
            Value::Bool(boolean) => Some(boolean.into()),
            Value::Number(number) => whole(number.as_str()),
            Value::String(text) => whole(&text),
            _ => None,
        };
        self.report.keep(priority.ok_or_else(|| spot.mistake("`priority` must be a whole number")))
    }

    /// Whether all keys are known, or `None` if this is no mapping.
    fn check_keys(&mut self, spot: Spot, known: &[&str]) -> Option<bool> {
        if spot.is_list() || spot.scalar().is_some() {
            self.report
                .error(spot.mistake("expected a mapping").suggest("", known.iter().copied()));
            return None;
        }
        let unknown: Vec<_> = spot.keys().filter(|key| !known.contains(key)).collect();
        for key in &unknown {
            let mistake =
                spot.key(key).mistake(format!("unknown key {} in an AGT document", quoted(key)));
            self.report.error(mistake.suggest(key, known.iter().copied()));
        }
        Some(unknown.is_empty())
    }

    /// AGT writes these keys out with a `neutral` value even where they are not used.
    fn refuse_folder_mode(&mut self, owner: Spot, key: &str, neutral: &Value) {
        let value = owner.get(key).and_then(|spot| self.values.read(spot, self.report));
        if value.is_some_and(|value| value != *neutral) {
            let message = format!("`{key}` belongs to AGT's folder mode, which is not supported");
            self.report.error(
                owner
                    .key(key)
                    .mistake(message)
                    .help("use a Doorward rule with `under(path, root)`"),
            );
        }
    }

    fn warn_of_unenforced(&mut self, owner: Spot, keys: &[&str]) {
        let is_set =
            |spot: Spot| !spot.is_null() && (!spot.is_list() || spot.items().next().is_some());
        let set: Vec<_> =
            owner.keys().filter(|key| keys.contains(key) && is_set(owner.at(key))).collect();
        if let Some(first) = set.first() {
            let message =
                format!("no decision depends on {}, here or in AGT", mistake::listing(&set));
            self.report.warn(owner.key(first).mistake(message));
        }
    }
}
