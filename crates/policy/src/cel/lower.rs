//! Turns parsed CEL into our own tree, resolving every name on the way.

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr as Parsed, IdedExpr, LiteralValue, MapExpr,
    SelectExpr, operators,
};
use cel::parser::pratt_parser::{Lexer, PrattParser, Token, TokenKind};
use doorward_value::Value as Json;

use super::function::{FUNCTIONS, Function, TYPES};
use super::operator::CelOperator;
use super::{Expr, ExpressionBody, FACTS};
use crate::data::number::ExactNumber;
use crate::syntax::mistake::{Mistake, quoted};
use crate::syntax::yaml::Spot;

/// The variables that have only fields and functions.
const RECORDS: [&str; 2] = ["run", "command"];
const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: u16 = 32;
const MAX_OPERATORS: usize = 1000;
const MAX_PATTERN_BYTES: usize = 10 << 20;
const VARIABLES: &[&str] = &["args", "tool", "agent", "role", "person", "run", "now", "command"];
const BUILT_IN: &[&str] = &["has", "all", "exists", "exists_one", "map", "filter", "matches"];

pub(super) fn lower(text: &str, spot: Spot, on_result: bool) -> Result<Expr, Mistake> {
    lower_over(text, spot, if on_result { &["result"] } else { &[] }, 0)
}

/// With these outermost variables, of which the first `plain` have no fields.
pub(super) fn lower_over(
    text: &str,
    spot: Spot,
    variables: &[&str],
    plain: usize,
) -> Result<Expr, Mistake> {
    if text.len() > MAX_BYTES {
        return Err(spot.mistake(format!("the expression is longer than {} KiB", MAX_BYTES >> 10)));
    }
    // The parser builds a chain such as `a + b + c` at any length, and dropping it recurses.
    if tokens(text).filter(nests).nth(MAX_OPERATORS).is_some() {
        let why = format!("the expression has more than {MAX_OPERATORS} operators and brackets");
        return Err(spot.mistake(why).help("use `in` with a list, or several rules"));
    }
    let parsed =
        PrattParser::new().max_recursion_depth(MAX_DEPTH).parse(text).map_err(|errors| {
            let first = errors.errors.first();
            let offset = first.and_then(|error| usize::try_from(error.pos.1 - 1).ok());
            let why = first.map_or("", |error| error.msg.trim_start_matches("Syntax error: "));
            spot.mistake_within(offset.unwrap_or(0), format!("invalid CEL: {why}"))
        })?;
    let (on_result, locals) = (variables == ["result"], variables.to_vec());
    Lowering { text, spot, on_result, locals, plain, decimals: decimals(text), depth: 0 }
        .expr(&parsed)
}

fn tokens(text: &str) -> impl Iterator<Item = Token> {
    let mut lexer = Lexer::new(text);
    std::iter::repeat_with(move || lexer.lex())
        .take_while(|token| !matches!(token.kind, TokenKind::TokEnd | TokenKind::TokError))
}

/// Whether the token can make the tree deeper. Long lists of literals cannot.
fn nests(token: &Token) -> bool {
    use TokenKind::{TokComma, TokFloat, TokIdent, TokInt, TokString, TokWhitespace};
    !matches!(token.kind, TokComma | TokFloat | TokIdent | TokInt | TokString | TokWhitespace)
}

/// The digits of each decimal literal, which the parser rounds to a double.
fn decimals(text: &str) -> Vec<&str> {
    let decimals = tokens(text).filter(|token| token.kind == TokenKind::TokFloat);
    decimals.filter_map(|token| text.get(token.start..token.end)).collect()
}

struct Lowering<'a> {
    text: &'a str,
    spot: Spot<'a>,
    on_result: bool,
    locals: Vec<&'a str>,
    plain: usize,
    /// Those not yet met. The tree is walked in the order of the text.
    decimals: Vec<&'a str>,
    depth: u16,
}

impl<'a> Lowering<'a> {
    fn expr(&mut self, parsed: &'a IdedExpr) -> Result<Expr, Mistake> {
        if self.depth == 2 * MAX_DEPTH {
            return Err(self.spot.mistake("the expression nests too deeply"));
        }
        self.depth += 1;
        let lowered = match &parsed.expr {
            Parsed::Literal(literal) => self.literal(literal),
            Parsed::Ident(name) => self.variable(name),
            Parsed::Select(select) => self.select(select),
            Parsed::Call(call) => self.call(call),
            Parsed::List(list) => self.each(&list.elements).map(constant_list),
            Parsed::Map(map) => self.map(map),
            Parsed::Comprehension(comprehension) => self.comprehension(comprehension),
            Parsed::Struct(_) | Parsed::Unspecified => Err(self.unsupported("messages")),
        };
        self.depth -= 1;
        lowered
    }

    fn each(&mut self, all: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Vec<Expr>, Mistake> {
        all.into_iter().map(|parsed| self.expr(parsed)).collect()
    }

    fn literal(&mut self, literal: &LiteralValue) -> Result<Expr, Mistake> {
        Ok(match literal {
            LiteralValue::Null => Expr::Json(Json::Null),
            LiteralValue::Boolean(boolean) => Expr::Json((**boolean).into()),
            LiteralValue::String(text) => Expr::Json((**text).into()),
            LiteralValue::Int(whole) => Expr::Number((**whole).into()),
            LiteralValue::UInt(whole) => Expr::Number(ExactNumber::Decimal((**whole).into())),
            LiteralValue::Double(double) => {
                let place = self.decimals.iter().position(|text| text.parse() == Ok(double.abs()));
                let exact = place.and_then(|place| ExactNumber::parse(self.decimals.remove(place)));
                let exact =
                    exact.ok_or_else(|| self.spot.mistake("a number has too many digits"))?;
                Expr::Number(if double.is_sign_negative() { exact.negated() } else { exact })
            }
            LiteralValue::Bytes(_) => return Err(self.unsupported("bytes")),
        })
    }

    fn variable(&self, name: &str) -> Result<Expr, Mistake> {
        if let Some(depth) = self.locals.iter().rposition(|local| *local == name) {
            return Ok(Expr::Local(depth));
        }
        if self.on_result && name == "args" {
            let mistake =
                self.at(name, "a tool cannot vouch by `args`, which the agent wrote".to_owned());
            return Err(mistake.help("take the values from `result`"));
        }
        if let Some((_, fact)) = FACTS.iter().find(|(listed, _)| *listed == name) {
            return Ok(Expr::Fact(*fact));
        }
        if TYPES.contains(&name) {
            return Ok(Expr::Json(name.into()));
        }
        if RECORDS.contains(&name) {
            return Err(self.at(name, format!("`{name}` needs a field")).suggest("", fields(name)));
        }
        let mistake = self.at(name, format!("unknown variable {}", quoted(name)));
        Err(mistake.suggest(name, VARIABLES.iter().chain(&self.locals).copied()))
    }

    /// The variable that `parsed` names, if its fields are a fixed set.
    fn record(&self, parsed: &'a IdedExpr) -> Option<&'a str> {
        let Parsed::Ident(name) = &parsed.expr else { return None };
        let name = name.as_str();
        (name != "args" && VARIABLES.contains(&name) && !self.locals.contains(&name))
            .then_some(name)
    }

    fn select(&mut self, select: &'a SelectExpr) -> Result<Expr, Mistake> {
        let SelectExpr { operand, field, test } = select;
        if let Some(record) = self.record(operand) {
            let path = format!("{record}.{field}");
            return match FACTS.iter().find(|(listed, _)| *listed == path) {
                Some((_, fact)) if *test => Ok(Expr::HasFact(*fact)),
                Some((_, fact)) => Ok(Expr::Fact(*fact)),
                None => Err(self
                    .at(&path, format!("`{record}` has no field {}", quoted(field)))
                    .suggest(field, fields(record))),
            };
        }
        let (from, field) = (Box::new(self.expr(operand)?), field.as_str().into());
        if let Expr::Local(number) = *from
            && number < self.plain
        {
            let name = self.locals[number];
            return Err(self.at(name, format!("`{name}` has no fields here")));
        }
        if *test {
            return Ok(Expr::Has { from, field });
        }
        Ok(Expr::Select { from, field, path: dotted(select).into() })
    }

    fn map(&mut self, map: &'a MapExpr) -> Result<Expr, Mistake> {
        let mut members: Vec<(Box<str>, Expr)> = Vec::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else {
                return Err(self.unsupported("messages"));
            };
            let Expr::Json(Json::String(key)) = self.expr(&entry.key)? else {
                return Err(self.spot.mistake("the keys of a map must be quoted text"));
            };
            if members.iter().any(|(earlier, _)| **earlier == key) {
                return Err(self.at(&key, format!("duplicate key {}", quoted(&key))));
            }
            members.push((key.into(), self.expr(&entry.value)?));
        }
        Ok(Expr::Map(members))
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Expr, Mistake> {
        let mut receiver = call.target.as_deref();
        let name = match receiver.and_then(|it| self.record(it)).filter(|it| RECORDS.contains(it)) {
            Some(record) => {
                receiver = None;
                &format!("{record}.{}", call.func_name)
            }
            None => &call.func_name,
        };
        let arguments = self.each(receiver.into_iter().chain(&call.args))?;
        let miscounted = || self.at(name, format!("wrong number of arguments for `{name}`"));
        let pair =
            |arguments: Vec<Expr>| Box::<[Expr; 2]>::try_from(arguments).map_err(|_| miscounted());
        if let Some(operator) = CelOperator::named(name) {
            return Ok(Expr::Operator(operator, pair(arguments)?));
        }
        let function = match name.as_str() {
            operators::LOGICAL_AND | operators::LOGICAL_OR => {
                let decisive = name == operators::LOGICAL_OR;
                return Ok(Expr::Logic { decisive, sides: pair(arguments)? });
            }
            operators::CONDITIONAL => {
                return arguments.try_into().map(Expr::Choice).map_err(|_| miscounted());
            }
            "matches" => return self.matches(*pair(arguments)?),
            operators::LOGICAL_NOT => Function::Not,
            operators::NEGATE => Function::Negate,
            _ if BUILT_IN.contains(&name.as_str()) => return Err(miscounted()),
            _ => match FUNCTIONS.iter().find(|(listed, _)| listed == name) {
                Some((_, function)) => *function,
                None => {
                    let valid = FUNCTIONS.iter().map(|(name, _)| name).chain(BUILT_IN).copied();
                    let mistake = self.at(name, format!("unknown function {}", quoted(name)));
                    return Err(mistake.suggest(name, valid));
                }
            },
        };
        if !function.arity().contains(&arguments.len()) {
            return Err(miscounted());
        }
        Ok(Expr::Function(function, arguments))
    }

    fn matches(&self, [text, pattern]: [Expr; 2]) -> Result<Expr, Mistake> {
        let Expr::Json(Json::String(pattern)) = pattern else {
            return Err(
                self.at("matches", "the pattern of `matches` must be quoted text".to_owned())
            );
        };
        match regex::RegexBuilder::new(&pattern).size_limit(MAX_PATTERN_BYTES).build() {
            Ok(pattern) => Ok(Expr::Matches(Box::new(text), pattern)),
            Err(error) => {
                let error = error.to_string();
                let why = error.rsplit("error: ").next().unwrap_or_default();
                Err(self.at("matches", format!("invalid pattern: {why}")))
            }
        }
    }

    /// The parser expands each macro into a fold. Its step tells which macro it was.
    fn comprehension(&mut self, fold: &'a ComprehensionExpr) -> Result<Expr, Mistake> {
        let over = Box::new(self.expr(&fold.iter_range)?);
        self.locals.push(&fold.iter_var);
        let body = match as_call(&fold.loop_step) {
            Some((operators::LOGICAL_AND, [_, test])) => {
                ExpressionBody::Until { decisive: false, test: self.expr(test)? }
            }
            Some((operators::LOGICAL_OR, [_, test])) => {
                ExpressionBody::Until { decisive: true, test: self.expr(test)? }
            }
            Some((operators::CONDITIONAL, [test, step, _])) => match appended(step) {
                Some(item) => ExpressionBody::Collect {
                    filter: Some(self.expr(test)?),
                    item: self.expr(item)?,
                },
                None => ExpressionBody::ExistsOne(self.expr(test)?),
            },
            _ => {
                let item =
                    appended(&fold.loop_step).ok_or_else(|| self.unsupported("such loops"))?;
                ExpressionBody::Collect { filter: None, item: self.expr(item)? }
            }
        };
        self.locals.pop();
        Ok(Expr::Loop { over, body: Box::new(body) })
    }

    /// A mistake where `word` first stands on its own in the expression.
    fn at(&self, word: &str, message: String) -> Mistake {
        let joins = |c: char| c.is_alphanumeric() || c == '_';
        let start = self.text.match_indices(word).map(|(start, _)| start).find(|start| {
            !self.text[..*start].ends_with(joins)
                && !self.text[start + word.len()..].starts_with(joins)
        });
        self.spot.mistake_within(self.text[..start.unwrap_or(0)].chars().count(), message)
    }

    fn unsupported(&self, what: &str) -> Mistake {
        self.spot.mistake(format!("Doorward's CEL has no {what}"))
    }
}

fn fields(record: &str) -> impl Iterator<Item = &'static str> {
    FACTS.iter().filter_map(move |(path, _)| path.strip_prefix(record)?.strip_prefix('.'))
}

fn dotted(select: &SelectExpr) -> String {
    match &select.operand.expr {
        Parsed::Ident(name) => format!("{name}.{}", select.field),
        Parsed::Select(inner) => format!("{}.{}", dotted(inner), select.field),
        _ => select.field.clone(),
    }
}

/// A list of plain literals is built once, here, and borrowed by every call.
fn constant_list(items: Vec<Expr>) -> Expr {
    let constant = |item: &Expr| match item {
        Expr::Json(json) => Some(json.clone()),
        Expr::Number(number) => number.to_string().parse().ok().map(Json::Number),
        _ => None,
    };
    match items.iter().map(constant).collect() {
        Some(constants) => Expr::Json(Json::Array(constants)),
        None => Expr::List(items),
    }
}

fn as_call(parsed: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    match &parsed.expr {
        Parsed::Call(call) => Some((&call.func_name, &call.args)),
        _ => None,
    }
}

/// The `item` of a step `result + [item]`.
fn appended(step: &IdedExpr) -> Option<&IdedExpr> {
    match as_call(step)? {
        (operators::ADD, [_, IdedExpr { expr: Parsed::List(list), .. }]) => list.elements.first(),
        _ => None,
    }
}
