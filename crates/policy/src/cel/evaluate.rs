//! Walks an expression for one call.

use super::value::{CelList, CelMap, CelValue, WorkBudget};
use super::{CelError, Expr, ExpressionBody, FACTS, Fact, Facts};
use crate::{Kind, http};

pub(super) fn run<'a>(expr: &'a Expr, facts: &'a Facts) -> Result<CelValue<'a>, CelError> {
    Evaluator { facts, budget: &WorkBudget::new(), locals: Vec::new() }.value(expr)
}

/// As [`run`], for an expression whose outermost variable is `result`.
pub(super) fn run_on<'a>(
    expr: &'a Expr,
    facts: &'a Facts,
    result: &'a doorward_value::Value,
    budget: &WorkBudget,
) -> Result<CelValue<'a>, CelError> {
    run_over(expr, facts, vec![CelValue::from_json(result, budget)?], budget)
}

/// As [`run`], for an expression with these outermost variables.
pub(super) fn run_over<'a>(
    expr: &'a Expr,
    facts: &'a Facts,
    locals: Vec<CelValue<'a>>,
    budget: &WorkBudget,
) -> Result<CelValue<'a>, CelError> {
    Evaluator { facts, budget, locals }.value(expr)
}

/// CEL's rule for `&&`, `||`, `all` and `exists`: a decisive answer outweighs errors, wherever
/// it stands.
pub(super) fn decide(
    decisive: bool,
    answers: impl Iterator<Item = Result<bool, CelError>>,
) -> Result<bool, CelError> {
    let mut outcome = Ok(!decisive);
    for answer in answers {
        match answer {
            Ok(answer) if answer == decisive => return Ok(decisive),
            Err(CelError::TooCostly) => return answer,
            Err(_) if outcome.is_ok() => outcome = answer,
            _ => {}
        }
    }
    outcome
}

struct Evaluator<'a, 'b> {
    facts: &'a Facts<'a>,
    budget: &'b WorkBudget,
    locals: Vec<CelValue<'a>>,
}

impl<'a> Evaluator<'a, '_> {
    fn value(&mut self, expr: &'a Expr) -> Result<CelValue<'a>, CelError> {
        let budget = self.budget;
        budget.spend(1)?;
        match expr {
            Expr::Json(json) => CelValue::from_json(json, budget),
            Expr::Number(number) => budget.admit(Some(number.clone())),
            Expr::Fact(Fact::Args) if !self.unread().is_empty() => Err(CelError::Unread),
            Expr::Fact(fact) => self.fact(*fact).unwrap_or_else(|| {
                let name = FACTS.iter().find(|(_, listed)| listed == fact);
                Err(CelError::Missing(name.map_or("", |(name, _)| name).into()))
            }),
            Expr::HasFact(fact) => Ok(CelValue::Bool(self.fact(*fact).is_some())),
            Expr::Local(depth) => self.locals[*depth].copy(budget),
            Expr::Select { from, field, path } => {
                let found = self.owner(from, field)?.map()?.get(field, budget);
                found.unwrap_or_else(|| Err(CelError::Missing(path.clone())))
            }
            Expr::Has { from, field } => {
                Ok(CelValue::Bool(self.owner(from, field)?.map()?.has(field)))
            }
            Expr::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Expr::Map(members) => {
                let members = members.iter().map(|(key, value)| Ok((&**key, self.value(value)?)));
                Ok(CelValue::Map(CelMap::Built(members.collect::<Result<_, _>>()?)))
            }
            Expr::Logic { decisive, sides } => {
                decide(*decisive, sides.iter().map(|side| self.holds(side))).map(CelValue::Bool)
            }
            Expr::Choice(parts) => {
                let [test, then, otherwise] = &**parts;
                let chosen = if self.holds(test)? { then } else { otherwise };
                self.value(chosen)
            }
            Expr::Operator(operator, sides) => {
                operator.apply(&self.value(&sides[0])?, &self.value(&sides[1])?, budget)
            }
            Expr::Function(function, arguments) => {
                let first = self.value(&arguments[0])?;
                let second = arguments.get(1).map(|second| self.value(second)).transpose()?;
                function.apply(first, second, self.facts, budget)
            }
            Expr::Matches(text, pattern) => {
                Ok(CelValue::Bool(pattern.is_match(self.value(text)?.text(budget)?)))
            }
            Expr::Loop { over, body } => match self.value(over)? {
                CelValue::List(list) => self.repeat(&list, body),
                CelValue::Map(map) => self.repeat(&map.keys(budget)?, body),
                other => Err(other.is_not("a list or a map")),
            },
        }
    }

    /// The value of `from`, of which only `field` is wanted. Not even `has` can say anything of
    /// a part of a request that could not be read.
    fn owner(&mut self, from: &'a Expr, field: &str) -> Result<CelValue<'a>, CelError> {
        match from {
            Expr::Fact(Fact::Args) if self.unread().iter().all(|member| member != field) => {
                CelValue::from_json(self.facts.call.args, self.budget)
            }
            _ => self.value(from),
        }
    }

    fn unread(&self) -> &'a [doorward_value::Value] {
        let call = self.facts.call;
        if call.kind == Kind::Http { http::unread(call.args) } else { &[] }
    }

    fn holds(&mut self, expr: &'a Expr) -> Result<bool, CelError> {
        self.value(expr)?.boolean()
    }

    fn repeat(
        &mut self,
        list: &CelList<'a>,
        body: &'a ExpressionBody,
    ) -> Result<CelValue<'a>, CelError> {
        let items = list.items(self.budget);
        match body {
            ExpressionBody::Until { decisive, test } => {
                let answers = items.map(|item| self.with(item?, |inner| inner.holds(test)));
                decide(*decisive, answers).map(CelValue::Bool)
            }
            ExpressionBody::ExistsOne(test) => {
                let answers = items.map(|item| self.with(item?, |inner| inner.holds(test)));
                let count: Result<usize, CelError> = answers.map(|yes| yes.map(usize::from)).sum();
                Ok(CelValue::Bool(count? == 1))
            }
            ExpressionBody::Collect { filter, item: result } => {
                let collect = |inner: &mut Self| {
                    let kept = filter.as_ref().map_or(Ok(true), |filter| inner.holds(filter))?;
                    kept.then(|| inner.value(result)).transpose()
                };
                items
                    .filter_map(|item| item.and_then(|i| self.with(i, collect)).transpose())
                    .collect()
            }
        }
    }

    fn with<T>(&mut self, local: CelValue<'a>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.locals.push(local);
        let result = work(self);
        self.locals.pop();
        result
    }

    /// `None` for a part of the run that was never given.
    fn fact(&self, fact: Fact) -> Option<Result<CelValue<'a>, CelError>> {
        let Facts { call, name, role, risk, .. } = self.facts;
        Some(Ok(match fact {
            Fact::Args => return Some(CelValue::from_json(call.args, self.budget)),
            Fact::Tool => name.bare.into(),
            Fact::Version => name.version.unwrap_or_default().into(),
            Fact::Risk => (*risk).into(),
            Fact::Agent => call.agent.into(),
            Fact::Role => (*role).into(),
            Fact::Team => self.facts.team.into(),
            Fact::Person => call.person.name.as_str().into(),
            Fact::Groups => call.person.groups.iter().map(|group| group.as_str().into()).collect(),
            Fact::Admin => CelValue::Bool(call.person.admin),
            Fact::RunId => call.run.id.as_str().into(),
            Fact::RunRoot => call.run.root.as_str().into(),
            Fact::Label => call.run.label.as_deref()?.into(),
            Fact::ExternalRef => call.run.external_ref.as_deref()?.into(),
            Fact::Prompt => call.run.prompt.as_deref()?.into(),
            Fact::Context => CelValue::Map(CelMap::Json(&call.run.context)),
            Fact::Untrusted => CelValue::Bool(!self.facts.history().sources().is_empty()),
            Fact::Labels => {
                self.facts.history().labels().iter().map(|label| label.as_str().into()).collect()
            }
            Fact::Command(hazard) => {
                CelValue::Bool(self.facts.command.is_some_and(|it| it.does(hazard)))
            }
            Fact::Now => CelValue::Time(call.now),
        }))
    }
}
