//! A condition on a recorded event, with which an auditor narrows a search.

use chrono::{DateTime, Utc};
use doorward_value::Value as Json;

use super::operator::CelOperator;
use super::value::{CelValue, WorkBudget};
use super::{CelError, Expr, Expression, Facts, evaluate, lower};
use crate::call::history::History;
use crate::data::name::Name;
use crate::syntax::yaml::YamlTree;
use crate::{Call, Kind, Person, RunFacts};

/// All but the last three are plain values. Most are the event's members of the same names.
const VARIABLES: [&str; 21] = [
    "seq",
    "time",
    "type",
    "run",
    "person",
    "agent",
    "team",
    "role",
    "policy",
    "kind",
    "name",
    "tool",
    "via",
    "verdict",
    "code",
    "layer",
    "rule",
    "approvers",
    "detail",
    "event",
    "args",
];

/// CEL over an event and its call's arguments.
#[derive(Debug)]
pub struct EventCondition(Expression);

/// Values that an event must have somewhere, for a condition to hold.
#[derive(Debug, PartialEq)]
pub enum NeededValues {
    /// As text, or as the number, boolean or null that the text spells.
    Argument(String),
    /// A text in the event, other than its time and its digest.
    Member(String),
    /// With none, nothing is known.
    All(Vec<NeededValues>),
    Any(Vec<NeededValues>),
}

impl EventCondition {
    pub fn compile(text: &str) -> Result<Self, String> {
        let explain = |it: crate::Mistake| match it.help {
            Some(help) => format!("{}; {help}", it.message),
            None => it.message,
        };
        let nowhere = YamlTree::parse("", "{}").map_err(explain)?;
        let lowered = lower::lower_over(text, nowhere.root(), &VARIABLES, VARIABLES.len() - 3);
        let expression = Expression(lowered.map_err(explain)?);
        if let Some(path) = expression.survey().paths.iter().find(|path| path[0] != "now") {
            return Err(format!("a search cannot read `{}`", path[0]));
        }
        let is_a_value = matches!(expression.0, Expr::Local(_) | Expr::Number(_))
            || matches!(&expression.0, Expr::Json(json) if !json.is_boolean());
        match is_a_value {
            true => Err("a condition must be true or false, such as `args.amount > 100`".into()),
            false => Ok(Self(expression)),
        }
    }

    /// A condition that has no value, as where an argument is missing, does not hold. One that is
    /// too costly does, so that an agent cannot hide a call behind its size.
    pub fn holds(&self, event: &Json, args: &Json, now: DateTime<Utc>) -> bool {
        let (person, run, history) = (Person::default(), RunFacts::default(), History::default());
        let (kind, history) = (Kind::Tool, &history);
        let call =
            Call { kind, name: "", args, agent: "", person: &person, run: &run, history, now };
        let (name, read_history) = (Name::new(kind, ""), false.into());
        let facts =
            Facts { call: &call, name, role: "", risk: "", team: "", command: None, read_history };
        let budget = WorkBudget::new();
        let value = |variable: &&str| match *variable {
            "event" => CelValue::from_json(event, &budget),
            "args" => CelValue::from_json(args, &budget),
            "time" => Ok(event["time"]
                .as_str()
                .and_then(|it| it.parse().ok())
                .map_or(CelValue::Null, CelValue::Time)),
            "tool" => {
                Ok(event["name"].as_str().map_or(CelValue::Null, |it| without_version(it).into()))
            }
            "approvers" => match &event["detail"]["approvedBy"] {
                Json::Null => Ok(std::iter::empty::<CelValue>().collect()),
                names => CelValue::from_json(names, &budget),
            },
            member => CelValue::from_json(&event[member], &budget),
        };
        let locals = VARIABLES.iter().map(value).collect::<Result<Vec<_>, _>>();
        let outcome =
            locals.and_then(|it| evaluate::run_over(&self.0.0, &facts, it, &budget)?.boolean());
        matches!(outcome, Ok(true) | Err(CelError::TooCostly))
    }

    pub fn needs(&self) -> NeededValues {
        needs(&self.0.0)
    }
}

fn without_version(name: &str) -> &str {
    let versioned = name.rsplit_once('@').filter(|(_, version)| version.parse::<u64>().is_ok());
    versioned.map_or(name, |(name, _)| name)
}

fn needs(expr: &Expr) -> NeededValues {
    let known = match expr {
        Expr::Logic { decisive, sides } => {
            let sides = sides.iter().map(needs).collect();
            Some(if *decisive { NeededValues::Any(sides) } else { NeededValues::All(sides) })
        }
        Expr::Operator(operator, sides) => match (operator, &**sides) {
            (CelOperator::Equal, [a, b]) => equals(a, b).or_else(|| equals(b, a)),
            (CelOperator::In, [part, Expr::Json(Json::Array(items))]) => {
                let each = items.iter().map(|item| equals(part, &Expr::Json(item.clone())));
                each.collect::<Option<_>>().map(NeededValues::Any)
            }
            (CelOperator::In, [part, Expr::List(items)]) => {
                let each = items.iter().map(|item| equals(part, item));
                each.collect::<Option<_>>().map(NeededValues::Any)
            }
            // Of anything else, `in` may be asking for a member's name.
            (CelOperator::In, [item, list]) if path(list) == Some(vec!["approvers"]) => {
                equals(list, item)
            }
            (CelOperator::Order(_), sides) => {
                let reads_args = |side| path(side).is_some_and(|path| path[0] == "args");
                sides.iter().any(reads_args).then(|| NeededValues::Member("call".into()))
            }
            _ => None,
        },
        _ => None,
    };
    known.unwrap_or(NeededValues::All(Vec::new()))
}

fn equals(part: &Expr, constant: &Expr) -> Option<NeededValues> {
    match (&path(part)?[..], constant) {
        (["time"] | ["event", "time" | "digest"], _) => None,
        (["args", _, ..], Expr::Json(Json::String(text))) => {
            Some(NeededValues::Argument(text.clone()))
        }
        (["args", _, ..], Expr::Json(json)) if !json.is_array() && !json.is_object() => {
            Some(NeededValues::Argument(json.to_string()))
        }
        (["args", _, ..], Expr::Number(it)) => {
            Some(NeededValues::Argument(it.decimal()?.to_string()))
        }
        (["args", ..], _) => None,
        (_, Expr::Json(Json::String(text))) => Some(NeededValues::Member(text.clone())),
        _ => None,
    }
}

/// The variable that `expr` reads, and the members below it, if that is all that it does.
fn path(expr: &Expr) -> Option<Vec<&str>> {
    let (from, member) = match expr {
        Expr::Local(number) => return Some(vec![*VARIABLES.get(*number)?]),
        Expr::Select { from, field, .. } => (&**from, &**field),
        Expr::Operator(CelOperator::Index, sides) => match &sides[1] {
            Expr::Json(Json::String(member)) => (&sides[0], member.as_str()),
            Expr::Number(_) => (&sides[0], ""),
            _ => return None,
        },
        _ => return None,
    };
    Some([path(from)?, vec![member]].concat())
}

#[cfg(test)]
mod tests {
    use doorward_value::json;

    use super::NeededValues::{All, Any, Argument, Member};
    use super::*;

    #[test]
    fn a_condition_reads_the_event_and_its_arguments_or_is_refused() {
        let event = json!({"seq": 7, "time": "2026-01-02T03:04:05.000Z", "type": "call",
            "name": "pay@2", "verdict": "allow", "detail": {"approvedBy": ["lead"]}});
        let args = json!({"amount": 100.10, "to": {"name": "Acme"}});
        let holds = |text: &str| {
            EventCondition::compile(text)
                .map(|it| it.holds(&event, &args, DateTime::<Utc>::MAX_UTC))
        };
        let found = "args.amount == 100.1;tool == 'pay' && name == 'pay@2';'lead' in approvers;\
            type == 'call' && event.verdict == verdict;rule != 'big';args.gone > 1 || seq == 7;\
            time > timestamp('2026-01-01T00:00:00Z') && time < now;type(args.to.name) == string";
        found.split(';').for_each(|text| assert_eq!(holds(text), Ok(true), "{text}"));
        for text in ["args.gone > 1", "!(args.gone > 1)", "args.to.name > 1", "rule == 'big'"] {
            assert_eq!(holds(text), Ok(false), "{text}");
        }
        for text in
            ["", "amount > 1", "args.amount >", "person.name == 'a'", "command.destroys", "args"]
        {
            assert!(holds(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_what_must_be_equal_is_needed() {
        let needs = |text: &str| EventCondition::compile(text).unwrap().needs();
        let (a, b) = (|| Argument("a".into()), || Member("b".into()));
        assert_eq!(needs("args.x[0]['y'] == 'a' && 'b' == rule"), All(vec![a(), b()]));
        assert_eq!(needs("args.x in ['a', 7]"), Any(vec![a(), Argument("7".into())]));
        assert_eq!(needs("'b' in approvers || args.x != 'a'"), Any(vec![b(), All(vec![])]));
        for text in [
            "!(args.x == 'a')",
            "'a' in args.x",
            "rule == null",
            "args == null",
            "event.time == 'b'",
        ] {
            assert_eq!(needs(text), All(vec![]), "{text}");
        }
    }
}
