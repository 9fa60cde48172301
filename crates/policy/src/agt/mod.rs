//! Policy documents of Microsoft's Agent Governance Toolkit (AGT). They decide as they do in AGT,
//! except where AGT fails open.

pub(crate) mod condition;
pub(crate) mod context;
pub(crate) mod document;
mod pattern;
mod python;
pub(crate) mod scalar;

use std::cmp::Reverse;
use std::sync::Arc;

use doorward_value::Value;
use serde::{Deserialize, Serialize};

use self::condition::ConditionResult;
use self::context::AgtContext;
use self::document::AgtRule;
pub(crate) use self::document::{Document, KEYS};
use crate::call::Call;
use crate::data::index::Index;
use crate::data::name::Name;
use crate::syntax::mistake::{Mistake, MistakeReport, Mistakes, listing};
use crate::syntax::source::Source;
use crate::verdict::Objection;
use crate::{Code, Layer};

/// AGT documents on their own, outside a Doorward policy.
#[derive(Debug)]
pub struct Documents {
    pool: AgtRules,
    warnings: Vec<Mistake>,
}

impl Documents {
    /// Pools the documents in the order given, which breaks ties of priority.
    pub fn load(sources: &[Source]) -> Result<Self, Mistakes> {
        let sources: Vec<_> =
            sources.iter().map(|s| Source::normalized(&s.name, &s.text)).collect();
        let mut report = MistakeReport::default();
        let documents = sources.iter().filter_map(|source| {
            let tree = report.keep(source.parse())?;
            Document::read(source, tree.root(), &mut report)
        });
        let pool = AgtRules::new(documents.collect());
        Ok(Self { pool, warnings: report.finish(&sources)? })
    }

    pub fn warnings(&self) -> &[Mistake] {
        &self.warnings
    }

    /// Decides on a context, which is a JSON object.
    pub fn evaluate(&self, context: &Value) -> Evaluation {
        let decision = match context {
            Value::Object(members) => {
                self.pool.decide(self.pool.rules.all(), &AgtContext::plain(members))
            }
            _ => AgtDecision::NotAnObject,
        };
        Evaluation {
            allowed: decision.action().permits(),
            action: decision.action(),
            matched_rule: decision.matched().map(|rule| Arc::clone(&rule.name)),
            reason: decision.denial().map(|denial| denial.reason),
        }
    }
}

/// The answer of AGT documents, under AGT's names.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    pub allowed: bool,
    pub action: AgtAction,
    /// Absent where a default or an error decided.
    pub matched_rule: Option<Arc<str>>,
    /// Why it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Arc<str>>,
}

/// What a rule or a default of an AGT document does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AgtAction {
    Allow,
    Audit,
    Deny,
    Block,
}

impl AgtAction {
    pub fn permits(self) -> bool {
        matches!(self, Self::Allow | Self::Audit)
    }
}

/// The rules of several documents, highest priority first.
#[derive(Debug)]
pub(crate) struct AgtRules {
    rules: Index<AgtRule>,
    default: AgtAction,
    allowlists: Vec<Vec<String>>,
    /// Arguments that would stand in for something that the gate tells the rules.
    shadowing: Vec<String>,
}

impl AgtRules {
    pub fn new(documents: Vec<Document>) -> Self {
        let defaults = || documents.iter().map(|document| document.default);
        let default = defaults().find(|action| !action.permits()).or_else(|| defaults().next());
        let allowlists = documents.iter().map(|document| document.tool_allowlist.clone());
        let allowlists = allowlists.filter(|list| !list.is_empty()).collect();
        let mut rules: Vec<_> = documents.into_iter().flat_map(|document| document.rules).collect();
        rules.sort_by_key(|rule| Reverse(rule.priority));
        let shadowing = context::shadowing(rules.iter().map(|rule| rule.condition.field.as_str()));
        Self {
            rules: Index::new(rules),
            default: default.unwrap_or(AgtAction::Deny),
            allowlists,
            shadowing,
        }
    }

    /// Judges a tool call. Where an argument shadows one of the gate's fields, both readings
    /// have to pass.
    pub fn judge(
        &self,
        call: &Call,
        name: Name,
        tags: &mut Vec<Arc<str>>,
    ) -> Result<(), Objection> {
        let mut accept = |decision: AgtDecision| {
            let audited = decision.matched().filter(|rule| rule.action == AgtAction::Audit);
            tags.extend(
                audited.map(|rule| Arc::clone(&rule.name)).filter(|tag| !tags.contains(tag)),
            );
            decision.denial().map_or(Ok(()), Err)
        };
        let Value::Object(args) = call.args else { return accept(AgtDecision::NotAnObject) };
        let caller = context::AgtCaller::new(call, name);
        accept(self.decide(self.rules.candidates(name.bare), &AgtContext::gate(args, &caller)))?;
        if self.shadowing.iter().any(|key| args.contains_key(key)) {
            accept(self.decide(self.rules.all(), &AgtContext::shadowed(args, &caller)))?;
        }
        Ok(())
    }

    fn decide<'a>(
        &'a self,
        rules: impl IntoIterator<Item = &'a AgtRule>,
        context: &AgtContext,
    ) -> AgtDecision<'a> {
        let decision = rules.into_iter().find_map(|rule| match rule.condition.ask(context) {
            ConditionResult::Yes => Some(AgtDecision::Matched(rule)),
            // Doubt never opens a door: it sets off a rule that refuses, and no other.
            ConditionResult::Unclear(why) if !rule.action.permits() => {
                Some(AgtDecision::Doubted(rule, why))
            }
            ConditionResult::Nested if !rule.action.permits() => Some(AgtDecision::Matched(rule)),
            ConditionResult::No | ConditionResult::Nested | ConditionResult::Unclear(_) => None,
            ConditionResult::Error(why) => Some(AgtDecision::Failed(rule, why)),
        });
        let decision = decision.unwrap_or(AgtDecision::Default(self.default));
        match self.allowlists.iter().find(|list| !context.names_only(list)) {
            Some(list) if decision.action().permits() => AgtDecision::Unlisted(list),
            _ => decision,
        }
    }
}

enum AgtDecision<'a> {
    Matched(&'a AgtRule),
    Doubted(&'a AgtRule, &'static str),
    Failed(&'a AgtRule, &'static str),
    Default(AgtAction),
    Unlisted(&'a [String]),
    NotAnObject,
}

impl AgtDecision<'_> {
    fn matched(&self) -> Option<&AgtRule> {
        match self {
            Self::Matched(rule) | Self::Doubted(rule, _) => Some(rule),
            _ => None,
        }
    }

    fn action(&self) -> AgtAction {
        match self {
            Self::Matched(rule) | Self::Doubted(rule, _) => rule.action,
            Self::Default(action) => *action,
            Self::Failed(..) | Self::Unlisted(_) | Self::NotAnObject => AgtAction::Deny,
        }
    }

    fn denial(&self) -> Option<Objection> {
        if self.action().permits() {
            return None;
        }
        let deny = |code, reason: String| Objection::deny(Layer::Document, code, reason);
        Some(match self {
            Self::Matched(rule) => {
                Objection::deny(Layer::Document, Code::RuleDenied, Arc::clone(&rule.reason))
                    .by(&rule.name)
            }
            Self::Doubted(rule, why) | Self::Failed(rule, why) => {
                let reason = format!(
                    "The rule `{}` cannot judge this call: `{}` {why}. Correct that and call again.",
                    rule.name, rule.condition.field
                );
                deny(Code::RuleError, reason).by(&rule.name)
            }
            Self::Default(_) => deny(
                Code::DefaultDenied,
                "No rule of the policy documents allows this call, and they deny by default. Find \
                 another way, or ask the person you work for."
                    .to_owned(),
            ),
            Self::Unlisted(list) => deny(
                Code::SkillNotGranted,
                format!(
                    "The tool is not on a document's `tool_allowlist`. Use one of {}.",
                    listing(list)
                ),
            ),
            Self::NotAnObject => deny(Code::InvalidArguments, "Send a JSON object.".to_owned()),
        })
    }
}
