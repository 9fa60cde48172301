//! In a team's own rules, `agent == "bot"` means its agent `TEAM/bot`.

use doorward_value::Value;

use super::operator::CelOperator;
use super::{Expr, Expression, ExpressionBody, Fact};
use crate::data::name::full_name;

impl Expression {
    /// Gives their full names to the texts with which `agent` or `role` is compared.
    pub fn within_team(mut self, team: &str) -> Self {
        visit(&mut self.0, team);
        self
    }
}

fn visit(expr: &mut Expr, team: &str) {
    if let Expr::Operator(CelOperator::Equal | CelOperator::NotEqual | CelOperator::In, sides) =
        expr
        && let [Expr::Fact(Fact::Agent | Fact::Role), Expr::Json(names)]
        | [Expr::Json(names), Expr::Fact(Fact::Agent | Fact::Role)] = &mut **sides
    {
        let names = match names {
            Value::Array(names) => names,
            name => std::slice::from_mut(name),
        };
        for name in names {
            if let Value::String(name) = name {
                *name = full_name(team, name);
            }
        }
    }
    let parts: Vec<&mut Expr> = match expr {
        Expr::Logic { sides, .. } | Expr::Operator(_, sides) => sides.iter_mut().collect(),
        Expr::Choice(parts) => parts.iter_mut().collect(),
        Expr::List(parts) | Expr::Function(_, parts) => parts.iter_mut().collect(),
        Expr::Loop { body, .. } => match &mut **body {
            ExpressionBody::Until { test, .. } | ExpressionBody::ExistsOne(test) => vec![test],
            ExpressionBody::Collect { filter, item } => filter.iter_mut().chain([item]).collect(),
        },
        _ => Vec::new(),
    };
    parts.into_iter().for_each(|part| visit(part, team));
}
