//! CEL expressions. The `cel` crate parses them and this module runs them, because the gate needs
//! exact numbers, arguments read in place, and errors that quote no value.

pub(crate) mod condition;
mod evaluate;
mod function;
mod lower;
mod operator;
pub(crate) mod survey;
mod team_names;
mod value;

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use self::function::Function;
use self::operator::CelOperator;
use self::value::{CelValue, WorkBudget};
use crate::call::Call;
use crate::call::history::History;
use crate::data::name::Name;
use crate::data::number::ExactNumber;
use crate::shell::{Hazard, ShellCommand};
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;

/// A call, with what the policy knows about it.
pub(crate) struct Facts<'a> {
    pub call: &'a Call<'a>,
    pub name: Name<'a>,
    pub role: &'a str,
    /// Empty under the root policy.
    pub team: &'a str,
    pub risk: &'static str,
    /// For an exec call, what is known of its command.
    pub command: Option<&'a ShellCommand>,
    pub read_history: Cell<bool>,
}

impl<'a> Facts<'a> {
    /// The run's history. Whatever is decided from it has to be decided again if it changes.
    pub(crate) fn history(&self) -> &'a History {
        self.read_history.set(true);
        self.call.history
    }
}

#[derive(Debug)]
pub(crate) struct Expression(Expr);

impl Expression {
    pub fn compile(text: &str, spot: Spot) -> Result<Self, Mistake> {
        lower::lower(text, spot, false).map(Self)
    }

    /// An expression that reads `result` in place of `args`.
    pub fn compile_on_result(text: &str, spot: Spot) -> Result<Self, Mistake> {
        lower::lower(text, spot, true).map(Self)
    }

    /// Each text and number in its value for `result`, however deep in lists.
    pub fn texts(
        &self,
        facts: &Facts,
        result: &doorward_value::Value,
    ) -> Result<Vec<String>, CelError> {
        let budget = WorkBudget::new();
        let (mut waiting, mut texts) =
            (vec![evaluate::run_on(&self.0, facts, result, &budget)?], Vec::new());
        while let Some(value) = waiting.pop() {
            match value {
                CelValue::List(list) => waiting
                    .extend(list.items(&budget).collect::<Result<Vec<_>, _>>()?.into_iter().rev()),
                CelValue::Null => {}
                single => texts.push(single.token(&budget)?.into_owned()),
            }
        }
        Ok(texts)
    }

    pub fn holds(&self, facts: &Facts) -> Result<bool, CelError> {
        evaluate::run(&self.0, facts)?.boolean()
    }

    pub fn number(&self, facts: &Facts) -> Result<ExactNumber, CelError> {
        evaluate::run(&self.0, facts)?.number().cloned()
    }

    pub fn json(&self, facts: &Facts) -> Result<doorward_value::Value, CelError> {
        evaluate::run(&self.0, facts)?.to_json()
    }

    /// The value as the text that totals and cases are filed under. Every spelling of a number
    /// gives one text, so that `7`, `7.0` and `"7"` cannot pass for three cases.
    pub fn key<'a>(&'a self, facts: &'a Facts) -> Result<Cow<'a, str>, CelError> {
        // The root's own agents count as one more team.
        if matches!(self.0, Expr::Fact(Fact::Team)) {
            return Ok(facts.team.into());
        }
        match evaluate::run(&self.0, facts)? {
            CelValue::Text(text) if text.is_empty() => Err(CelError::Invalid("the text is empty")),
            CelValue::Text(text) => {
                // JSON's syntax decides what is a number, which keeps `007` apart from `7`.
                let number = ExactNumber::parse(&text)
                    .filter(|_| text.parse::<doorward_value::Number>().is_ok());
                Ok(number.map_or(text, |number| number.to_string().into()))
            }
            CelValue::Number(number) => Ok(number.to_string().into()),
            CelValue::Bool(boolean) => Ok(boolean.to_string().into()),
            other => Err(other.is_not("text or a number")),
        }
    }
}

/// Why an expression has no value. Holds only the author's words and ours, never the caller's.
#[derive(Clone, Debug)]
pub(crate) enum CelError {
    Missing(Box<str>),
    Type {
        expected: &'static str,
        found: &'static str,
    },
    Invalid(&'static str),
    TooCostly,
    /// It needs a part of an HTTP request that the door could not read.
    Unread,
}

impl CelError {
    const NUMBER_OUT_OF_RANGE: Self = Self::Invalid("a number is too long to handle exactly");
}

impl fmt::Display for CelError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing(field) => write!(f, "`{field}` is missing"),
            Self::Type { expected, found } => write!(f, "expected {expected}, found {found}"),
            Self::Invalid(why) => f.write_str(why),
            Self::Unread => f.write_str("it needs a part of the request that cannot be read"),
            Self::TooCostly => f.write_str("the arguments are too large to work through"),
        }
    }
}

#[derive(Debug)]
enum Expr {
    Json(doorward_value::Value),
    Number(ExactNumber),
    Fact(Fact),
    /// A loop's variable, counted from the outermost loop.
    Local(usize),
    Select {
        from: Box<Expr>,
        field: Box<str>,
        path: Box<str>,
    },
    Has {
        from: Box<Expr>,
        field: Box<str>,
    },
    HasFact(Fact),
    List(Vec<Expr>),
    Map(Vec<(Box<str>, Expr)>),
    /// `&&` if `decisive` is false, `||` if it is true.
    Logic {
        decisive: bool,
        sides: Box<[Expr; 2]>,
    },
    Choice(Box<[Expr; 3]>),
    Operator(CelOperator, Box<[Expr; 2]>),
    Function(Function, Vec<Expr>),
    Matches(Box<Expr>, regex::Regex),
    Loop {
        over: Box<Expr>,
        body: Box<ExpressionBody>,
    },
}

#[derive(Debug)]
enum ExpressionBody {
    /// `all` if `decisive` is false, `exists` if it is true.
    Until {
        decisive: bool,
        test: Expr,
    },
    ExistsOne(Expr),
    Collect {
        filter: Option<Expr>,
        item: Expr,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fact {
    Args,
    Tool,
    Version,
    Risk,
    Agent,
    Role,
    Team,
    Person,
    Groups,
    Admin,
    RunId,
    RunRoot,
    Label,
    ExternalRef,
    Prompt,
    Context,
    Untrusted,
    Labels,
    Now,
    Command(Hazard),
}

const FACTS: &[(&str, Fact)] = &[
    ("args", Fact::Args),
    ("tool", Fact::Tool),
    ("tool.name", Fact::Tool),
    ("tool.version", Fact::Version),
    ("tool.risk", Fact::Risk),
    ("agent", Fact::Agent),
    ("role", Fact::Role),
    ("team", Fact::Team),
    ("person", Fact::Person),
    ("person.name", Fact::Person),
    ("person.groups", Fact::Groups),
    ("person.admin", Fact::Admin),
    ("run.id", Fact::RunId),
    ("run.root", Fact::RunRoot),
    ("run.label", Fact::Label),
    ("run.externalRef", Fact::ExternalRef),
    ("run.prompt", Fact::Prompt),
    ("run.context", Fact::Context),
    ("run.untrusted", Fact::Untrusted),
    ("run.labels", Fact::Labels),
    ("now", Fact::Now),
    ("command.destroys", Fact::Command(Hazard::Destroys)),
    ("command.force_pushes", Fact::Command(Hazard::ForcePushes)),
    ("command.publishes", Fact::Command(Hazard::Publishes)),
    ("command.changes_infrastructure", Fact::Command(Hazard::ChangesInfrastructure)),
    ("command.changes_machine", Fact::Command(Hazard::ChangesMachine)),
    ("command.reaches_out", Fact::Command(Hazard::ReachesOut)),
    ("command.writes_outside", Fact::Command(Hazard::WritesOutside)),
    ("command.touches_secrets", Fact::Command(Hazard::TouchesSecrets)),
];
