//! Fields that a rule reads and no call will have.

use std::collections::BTreeSet;

use doorward_value::{Key, Value};

use super::{LintCheck, Linter, listed, patterns_meet};
use crate::cel::Expression;
use crate::data::name::Name;
use crate::syntax::mistake::{self, Mistake, nearest, quoted};
use crate::syntax::yaml::Spot;

/// Names that many tools use. Where no schema says more, a typo of one of these is reported.
const COMMON: &str = "account address amount command content context currency customer database destination domain \
    email endpoint environment file_path filename message method operation password quantity query recipient region \
    resource subject token_count username";

/// Names of fields.
pub(crate) type FieldNames<'a> = BTreeSet<&'a str>;

/// The name among `known`, or the common one, that `field` is most likely a typo of.
pub(crate) fn likely_intended<'a>(field: &str, known: &FieldNames<'a>) -> Option<&'a str> {
    let common = || COMMON.split_whitespace();
    if known.contains(field) {
        return None;
    }
    let plain = |name: &str| name.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
    let (field_plain, is_common) = (plain(field), common().any(|name| name == field));
    let is_slip = |name: &&str| {
        let name = plain(name);
        // One letter makes another word of a short name, but two swapped letters seldom do.
        (name.len() > 4 || strsim::levenshtein(&field_plain, &name) == 2)
            && field_plain.strip_suffix('s') != Some(&name)
            && strsim::osa_distance(&field_plain, &name) == 1
    };
    let respelt = known.iter().copied().find(|name| plain(name) == field_plain);
    let other_case =
        || common().find(|name| *name != field && name.eq_ignore_ascii_case(field.trim()));
    let slip = || known.iter().copied().chain(common()).find(is_slip).filter(|_| !is_common);
    respelt.or_else(other_case).or_else(slip)
}

/// Every name that `schema` gives a member, at any depth.
fn declared<'a>(schema: &'a Value, names: &mut FieldNames<'a>) {
    names.extend(schema["properties"].as_object().into_iter().flatten().map(|(it, _)| it.as_str()));
    names.extend(schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str));
    let members = schema.as_object().into_iter().flat_map(|members| members.values());
    members.chain(schema.as_array().into_iter().flatten()).for_each(|it| declared(it, names));
}

/// Whether `schema` lists its members, rather than describing them some other way.
fn lists_members(schema: &Value) -> bool {
    schema["properties"].is_object()
        && schema.get("patternProperties").is_none()
        && schema.get("additionalProperties").is_none_or(|it| *it == false)
}

/// The first member of `path` that `schema` leaves out, with the names that it has there.
fn lacked<'a>(schema: &'a Value, path: &[&'a str]) -> Option<(&'a str, FieldNames<'a>)> {
    let (member, rest) = path.split_first().filter(|_| lists_members(schema))?;
    let mut names = FieldNames::new();
    declared(schema, &mut names);
    if names.contains(member) {
        lacked(&schema["properties"][member], rest)
    } else {
        Some((member, names))
    }
}

impl<'a> Linter<'a> {
    /// The arguments that schemas and tests name, and whether the tools can have no others.
    pub(super) fn known_fields(&self) -> (FieldNames<'a>, bool) {
        let mut names = FieldNames::new();
        self.tools()
            .filter_map(|(_, it)| it.schema.as_ref())
            .for_each(|it| declared(it, &mut names));
        let tests = self.files.iter().flat_map(|(file, _)| &file.tests);
        names.extend(tests.flat_map(|test| test.args.keys()).map(Key::as_str));
        (names, self.schemas(&[], &["*"]).is_some())
    }

    /// The schemas of all that `roles` can call among `covered`, unless a tool has none.
    fn schemas(&self, roles: &[String], covered: &[&str]) -> Option<Vec<(&'a str, &'a Value)>> {
        let mut schemas = Vec::new();
        for pattern in covered.iter().map(|name| Name::versioned(name).bare) {
            let grants = self.roles_among(roles).flat_map(|role| &role.written.tools);
            let names: BTreeSet<_> = match pattern.contains('*') {
                true => grants
                    .map(|it| Name::versioned(it).bare)
                    .filter(|it| patterns_meet(it, pattern))
                    .collect(),
                false => [pattern].into(),
            };
            for name in names {
                let (name, tool) = self.tools().find(|(listed, _)| *listed == name)?;
                schemas.push((name, tool.schema.as_ref().filter(|it| lists_members(it))?));
            }
        }
        Some(schemas).filter(|schemas| !schemas.is_empty())
    }

    pub(super) fn check_fields(&mut self) {
        let (known, _) = self.known_fields();
        let mut found = Vec::new();
        for rule in &self.rules {
            let schemas = self.schemas(listed(&rule.written.roles), &rule.tools());
            let only_tools = rule.written.exec.is_none()
                && rule.written.http.is_none()
                && rule.written.models.is_none();
            let schemas = schemas.filter(|_| only_tools).unwrap_or_default();
            let limit = rule.spot.at("limit");
            for spot in [rule.spot.get("when"), limit.get("sum"), limit.get("by")] {
                found.extend(
                    spot.into_iter().flat_map(|spot| unknown_arguments(spot, &schemas, &known)),
                );
            }
        }
        for (file, tree) in self.files {
            for (written, spot) in file.separate.iter().zip(tree.root().at("separate").items()) {
                let tools =
                    written.tools.as_ref().map(|it| it.iter().map(String::as_str).collect());
                let schemas = self.schemas(&written.roles, &tools.unwrap_or(vec!["*"]));
                let schemas = schemas.unwrap_or_default();
                found.extend(
                    spot.get("case")
                        .into_iter()
                        .flat_map(|it| unknown_arguments(it, &schemas, &known)),
                );
            }
        }
        self.found.extend(found.into_iter().map(|mistake| (LintCheck::UnknownField, mistake)));
    }
}

/// The arguments that the expression at `spot` reads and none of `schemas` has or, without any,
/// that look like typos.
fn unknown_arguments(spot: Spot, schemas: &[(&str, &Value)], known: &FieldNames) -> Vec<Mistake> {
    let text = spot.scalar().map_or("", |scalar| &scalar.text);
    let Ok(expression) = Expression::compile(text, spot) else { return Vec::new() };
    let stray = |path: &Vec<&str>| {
        let members = path.strip_prefix(&["args"])?;
        let lacks = schemas.iter().map(|(_, schema)| lacked(schema, members));
        let (field, why, meant) = match lacks.collect::<Option<Vec<_>>>()?.first() {
            Some((field, names)) => {
                let tools: Vec<_> = schemas.iter().map(|(name, _)| name).collect();
                let why = format!("the schema of {} has no field", mistake::listing(&tools));
                (*field, why, nearest(field, names.iter().copied()))
            }
            None => {
                let field = *members.first()?;
                (
                    field,
                    "no tool is known to have the field".into(),
                    Some(likely_intended(field, known)?),
                )
            }
        };
        let help = meant.map_or("correct it, or add it to the schema".into(), |it| {
            format!("did you mean `{it}`?")
        });
        Some(
            spot.mistake_within(offset(text, field), format!("{why} {}", quoted(field))).help(help),
        )
    };
    expression.survey().paths.iter().filter_map(stray).collect()
}

/// Where `word` first stands on its own in `text`, in characters.
pub(super) fn offset(text: &str, word: &str) -> usize {
    let joins = |it: char| it.is_alphanumeric() || it == '_';
    let alone =
        |&at: &usize| !text[..at].ends_with(joins) && !text[at + word.len()..].starts_with(joins);
    text.match_indices(word)
        .map(|(at, _)| at)
        .find(alone)
        .map_or(0, |at| text[..at].chars().count())
}
