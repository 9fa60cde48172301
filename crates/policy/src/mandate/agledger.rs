//! Mandate policies written for AGLedger's adapter, read as Doorward rules.

use doorward_value::Value;
use serde::Deserialize;

use crate::file::{RuleAction, WrittenPolicy, WrittenRule};
use crate::syntax::mistake::MistakeReport;
use crate::syntax::yaml::Spot;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct AgLedgerPolicy {
    #[serde(rename = "version")]
    _version: Option<String>,
    #[serde(rename = "agledger")]
    _service: Option<Value>,
    default_action: Option<String>,
    #[serde(default)]
    rules: Vec<AgLedgerRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct AgLedgerRule {
    name: String,
    tools: Vec<String>,
    require: Option<String>,
    contract_type: String,
    validate: Option<bool>,
    directive: Option<String>,
}

pub(crate) fn is_mandate_policy(root: Spot) -> bool {
    let mut rules = root.get("rules").into_iter().flat_map(Spot::items);
    root.get("roles").is_none()
        && (root.get("agledger").is_some() || rules.any(|rule| rule.get("contractType").is_some()))
}

pub(crate) fn read_mandate_policy(root: Spot, report: &mut MistakeReport) -> Option<WrittenPolicy> {
    let written: AgLedgerPolicy = root.read(report)?;
    if written.default_action.is_some_and(|action| action != "allow") {
        let mistake = root.at("defaultAction").mistake("`defaultAction` can only be `allow`");
        report
            .error(mistake.help("whatever no role grants is denied, so narrow the roles instead"));
    }
    let rules = written.rules.into_iter().zip(root.at("rules").items()).map(|(rule, spot)| {
        if rule.require.is_some_and(|argument| argument != super::ARGUMENT) {
            report.error(spot.at("require").mistake("`require` can only be `mandateId`"));
        }
        if rule.validate == Some(false) {
            report.warn(spot.at("validate").mistake("a mandate's id is always validated"));
        }
        WrittenRule {
            name: rule.name,
            tools: Some(rule.tools),
            action: Some(RuleAction::RequireMandate),
            contract: Some(rule.contract_type),
            message: rule.directive,
            ..WrittenRule::default()
        }
    });
    Some(WrittenPolicy { rules: rules.collect(), ..WrittenPolicy::default() })
}
