//! What can be said of an expression without a call: what it reads, and when it cannot hold.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use doorward_value::Value as Json;

use super::function::Function;
use super::operator::CelOperator;
use super::{Expr, Expression, ExpressionBody, FACTS, Fact};
use crate::data::number::ExactNumber;

/// The variables that a run tree's history gives.
pub(crate) const HISTORY: [&str; 4] = ["run.called", "run.untrusted", "run.labels", "trusted"];

/// All that an expression may read.
#[derive(Default)]
pub(crate) struct Survey<'a> {
    /// Each variable, followed by the members that are picked from it: `["args", "to", "name"]`.
    /// `run.called` and `trusted` count as variables.
    pub paths: BTreeSet<Vec<&'a str>>,
    /// The kinds that it gives to `trusted`.
    pub kinds: BTreeSet<&'a str>,
    /// The labels that it looks for in `run.labels`.
    pub labels: BTreeSet<&'a str>,
}

impl Expression {
    pub fn survey(&self) -> Survey<'_> {
        let mut survey = Survey::default();
        survey.visit(&self.0);
        survey
    }

    /// Whether it is plain that this is false for every call.
    pub fn never_holds(&self) -> bool {
        is_impossible(&self.0)
    }

    /// Whether it is plain that `other` holds wherever this does.
    pub fn implies(&self, other: &Self) -> bool {
        let terms = joined(&self.0, false);
        joined(&other.0, true).into_iter().any(|alternative| {
            joined(alternative, false).into_iter().all(|b| terms.iter().any(|a| implies(a, b)))
        })
    }

    /// Words for its terms. Unless it never holds, it [implies](Self::implies) another only if it
    /// has one of that one's [`needed_term_keys`](Self::needed_term_keys).
    pub fn term_keys(&self) -> Vec<String> {
        joined(&self.0, false).into_iter().flat_map(term_keys).collect()
    }

    /// `None` if anything may imply it.
    pub fn needed_term_keys(&self) -> Option<Vec<String>> {
        let alternatives = joined(&self.0, true).into_iter().map(|alternative| {
            let mut terms = joined(alternative, false).into_iter();
            terms.rfind(|term| !matches!(term, Expr::Json(Json::Bool(true)))).map(term_keys)
        });
        alternatives.collect::<Option<Vec<_>>>().map(|keys| keys.concat())
    }

    /// The only names of tools for which it can hold, if it lists them.
    pub fn tools(&self) -> Option<Vec<&str>> {
        let mut tests = joined(&self.0, false).into_iter().filter_map(RangeTest::of);
        tests.find_map(|test| match test.range {
            Range::Texts(names) if test.path == ["tool"] => Some(names),
            _ => None,
        })
    }
}

impl<'a> Survey<'a> {
    /// Whether it asks what the run has done or read.
    pub fn reads_history(&self) -> bool {
        self.paths.iter().any(|path| HISTORY.contains(&path[0]))
    }

    fn visit(&mut self, expr: &'a Expr) {
        if matches!(expr, Expr::Fact(Fact::Command(_)) | Expr::Function(Function::Touches(_), _)) {
            self.paths.insert(vec!["run.context", "project"]);
        }
        if let Some(path) = path(expr) {
            if let (["run.labels", label], Expr::Operator(CelOperator::In, _)) = (&path[..], expr) {
                self.labels.insert(label);
            }
            self.paths.insert(path);
            return;
        }
        let parts: Vec<&Expr> = match expr {
            Expr::Select { from, .. } | Expr::Has { from, .. } | Expr::Matches(from, _) => {
                vec![from]
            }
            Expr::List(items) => items.iter().collect(),
            Expr::Map(members) => members.iter().map(|(_, value)| value).collect(),
            Expr::Logic { sides, .. } | Expr::Operator(_, sides) => sides.iter().collect(),
            Expr::Choice(parts) => parts.iter().collect(),
            Expr::Function(function, arguments) => {
                let variable = match function {
                    Function::InPrompt => Some("run.prompt"),
                    Function::Called => Some("run.called"),
                    Function::Trusted => {
                        self.kinds.extend(arguments.get(1).and_then(text));
                        Some("trusted")
                    }
                    _ => None,
                };
                self.paths.extend(variable.map(|name| vec![name]));
                arguments.iter().collect()
            }
            Expr::Loop { over, body } => match &**body {
                ExpressionBody::Until { test, .. } | ExpressionBody::ExistsOne(test) => {
                    vec![over, test]
                }
                ExpressionBody::Collect { filter, item } => {
                    [&**over, item].into_iter().chain(filter).collect()
                }
            },
            Expr::Json(_) | Expr::Number(_) | Expr::Local(_) | Expr::Fact(_) | Expr::HasFact(_) => {
                Vec::new()
            }
        };
        parts.into_iter().for_each(|part| self.visit(part));
    }
}

/// The part of a variable that `expr` reads, if that is all that it does.
fn path(expr: &Expr) -> Option<Vec<&str>> {
    let name = |fact: &Fact| FACTS.iter().find(|(_, listed)| listed == fact).map(|(name, _)| *name);
    let (from, member) = match expr {
        Expr::Fact(fact) | Expr::HasFact(fact) => return Some(vec![name(fact)?]),
        Expr::Select { from, field, .. } | Expr::Has { from, field } => (&**from, &**field),
        Expr::Operator(CelOperator::Index, sides) => (&sides[0], text(&sides[1])?),
        // Only these are sure to be searched for a name, rather than for a value.
        Expr::Operator(CelOperator::In, sides)
            if matches!(sides[1], Expr::Fact(Fact::Args | Fact::Context | Fact::Labels)) =>
        {
            (&sides[1], text(&sides[0])?)
        }
        _ => return None,
    };
    let mut path = path(from)?;
    path.push(member);
    Some(path)
}

fn text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Json(json) => json.as_str(),
        _ => None,
    }
}

/// The terms of a chain of `||` if `or`, and otherwise of `&&`.
fn joined(expr: &Expr, or: bool) -> Vec<&Expr> {
    match expr {
        Expr::Logic { decisive, sides } if *decisive == or => {
            sides.iter().flat_map(|side| joined(side, or)).collect()
        }
        _ => vec![expr],
    }
}

fn is_impossible(expr: &Expr) -> bool {
    match expr {
        Expr::Json(Json::Bool(false)) => true,
        Expr::Logic { decisive: true, sides } => sides.iter().all(is_impossible),
        Expr::Logic { decisive: false, .. } => {
            let terms = joined(expr, false);
            let tests: Vec<_> = terms.iter().filter_map(|term| RangeTest::of(term)).collect();
            let negates = |term: &&Expr| match term {
                Expr::Function(Function::Not, inner) => terms.iter().any(|it| same(it, &inner[0])),
                _ => false,
            };
            terms.iter().any(|term| is_impossible(term) || negates(term))
                || tests.iter().any(|a| tests.iter().any(|b| a.excludes(b)))
        }
        Expr::Operator(operator, sides) => match (operator, &**sides) {
            (CelOperator::In, [_, Expr::Json(Json::Array(items))]) => items.is_empty(),
            (CelOperator::Order(accepts), [Expr::Number(a), Expr::Number(b)]) => !accepts(a.cmp(b)),
            (CelOperator::Equal, [Expr::Number(a), Expr::Number(b)]) => a != b,
            _ => false,
        },
        _ => false,
    }
}

fn implies(a: &Expr, b: &Expr) -> bool {
    match RangeTest::of(a).zip(RangeTest::of(b)) {
        Some((a, b)) => a.path == b.path && a.range.is_within(&b.range),
        None => matches!(b, Expr::Json(Json::Bool(true))) || same(a, b),
    }
}

/// Where one term implies another, they share one of these.
fn term_keys(term: &Expr) -> Vec<String> {
    match RangeTest::of(term) {
        Some(RangeTest { path, range: Range::Texts(texts) }) => {
            texts.iter().map(|text| format!("{path:?} {text}")).collect()
        }
        Some(RangeTest { path, .. }) => vec![format!("{path:?}")],
        None => vec![format!("{term:?}")],
    }
}

/// Compiled patterns cannot be compared, but they print their text.
fn same(a: &Expr, b: &Expr) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b) && format!("{a:?}") == format!("{b:?}")
}

/// A part of a variable, compared with constants.
struct RangeTest<'a> {
    path: Vec<&'a str>,
    range: Range<'a>,
}

enum Range<'a> {
    Texts(Vec<&'a str>),
    /// The lower and the upper end, if there is one.
    Numbers(Option<RangeEnd<'a>>, Option<RangeEnd<'a>>),
}

/// A place just below, at or just above a number.
type RangeEnd<'a> = (&'a ExactNumber, Ordering);

impl<'a> RangeTest<'a> {
    fn of(expr: &'a Expr) -> Option<Self> {
        let Expr::Operator(operator, sides) = expr else { return None };
        let flipped = path(&sides[0]).is_none();
        let (variable, constant) = (&sides[usize::from(flipped)], &sides[usize::from(!flipped)]);
        let range = match (operator, constant) {
            (CelOperator::Equal, Expr::Json(Json::String(text))) => Range::Texts(vec![text]),
            (CelOperator::In, Expr::Json(Json::Array(items))) if !flipped => {
                Range::Texts(items.iter().map(Json::as_str).collect::<Option<_>>()?)
            }
            (CelOperator::Equal, Expr::Number(at)) => {
                Range::Numbers(Some((at, Ordering::Equal)), Some((at, Ordering::Equal)))
            }
            (CelOperator::Order(accepts), Expr::Number(at)) => {
                let above = accepts(Ordering::Greater) != flipped;
                let inward = if above { Ordering::Greater } else { Ordering::Less };
                let end =
                    Some((at, if accepts(Ordering::Equal) { Ordering::Equal } else { inward }));
                if above { Range::Numbers(end, None) } else { Range::Numbers(None, end) }
            }
            _ => return None,
        };
        Some(Self { path: path(variable)?, range })
    }

    fn excludes(&self, other: &Self) -> bool {
        self.path == other.path
            && match (&self.range, &other.range) {
                (Range::Texts(a), Range::Texts(b)) => !a.iter().any(|text| b.contains(text)),
                (Range::Numbers(Some(low), _), Range::Numbers(_, Some(high))) => low > high,
                _ => false,
            }
    }
}

impl Range<'_> {
    fn is_within(&self, outer: &Self) -> bool {
        match (self, outer) {
            (Self::Texts(inner), Self::Texts(outer)) => inner.iter().all(|it| outer.contains(it)),
            (Self::Numbers(low, high), Self::Numbers(outer_low, outer_high)) => {
                low >= outer_low && outer_high.is_none_or(|end| high.is_some_and(|it| it <= end))
            }
            _ => false,
        }
    }
}
