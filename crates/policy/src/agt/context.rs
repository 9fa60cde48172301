//! Where a condition finds its field: in a context as AGT takes it, or in a call at the gate.

use std::collections::BTreeSet;

use doorward_value::{Map, Value};

use crate::call::Call;
use crate::data::name::Name;

pub(crate) const TOOL_FIELDS: [&str; 3] = ["tool", "tool_name", "action"];

/// What the gate tells the rules besides the arguments.
pub(crate) struct AgtCaller<'a> {
    tool: Value,
    versioned_tool: Option<Value>,
    agent: Value,
    args: &'a Value,
}

impl<'a> AgtCaller<'a> {
    pub fn new(call: &Call<'a>, Name { bare, version }: Name) -> Self {
        let versioned_tool = version.map(|version| format!("{bare}@{version}").into());
        Self { tool: bare.into(), versioned_tool, agent: call.agent.into(), args: call.args }
    }

    fn find(&self, field: &str) -> Option<FieldLookup<'_>> {
        Some(match field {
            _ if TOOL_FIELDS.contains(&field) => match &self.versioned_tool {
                Some(versioned) => FieldLookup::Spellings(&self.tool, versioned),
                None => FieldLookup::One(&self.tool),
            },
            "agent_id" => FieldLookup::One(&self.agent),
            "args" => FieldLookup::One(self.args),
            _ => {
                let (args, path) = (self.args.as_object()?, field.strip_prefix("args.")?);
                match find(args, path) {
                    FieldLookup::Nested(value) => FieldLookup::One(value),
                    found => found,
                }
            }
        })
    }
}

pub(crate) enum FieldLookup<'a> {
    /// Absent or null.
    Nothing,
    One(&'a Value),
    /// Reached by following the field's dots, which AGT does not do.
    Nested(&'a Value),
    /// Under the literal key, and also by following its dots.
    Both(&'a Value, &'a Value),
    /// A tool's name, without and with its version.
    Spellings(&'a Value, &'a Value),
}

pub(crate) struct AgtContext<'a> {
    members: &'a Map,
    caller: Option<&'a AgtCaller<'a>>,
    arguments_win: bool,
}

impl<'a> AgtContext<'a> {
    pub fn plain(members: &'a Map) -> Self {
        Self { members, caller: None, arguments_win: true }
    }

    pub fn gate(args: &'a Map, caller: &'a AgtCaller) -> Self {
        Self { members: args, caller: Some(caller), arguments_win: false }
    }

    /// The reading in which an argument named `action` is the `action` that a rule means.
    pub fn shadowed(args: &'a Map, caller: &'a AgtCaller) -> Self {
        Self { arguments_win: true, ..Self::gate(args, caller) }
    }

    pub fn find(&self, field: &str) -> FieldLookup<'a> {
        let told = self.caller.and_then(|caller| caller.find(field));
        match told {
            Some(told) if !self.arguments_win => told,
            told => match (find(self.members, field), told) {
                (FieldLookup::Nothing, Some(told)) => told,
                (found, _) => found,
            },
        }
    }

    /// Whether every tool that the context names is in `list`.
    pub fn names_only(&self, list: &[String]) -> bool {
        let listed = |tool: &Value| list.iter().any(|name| tool == name);
        if let Some(caller) = self.caller {
            return listed(&caller.tool) || caller.versioned_tool.as_ref().is_some_and(listed);
        }
        let [tool, tool_name, action] = TOOL_FIELDS.map(|field| present(self.members.get(field)));
        // Beside a tool's name, `action` means something else.
        [tool, tool_name, action.filter(|_| tool.or(tool_name).is_none())]
            .into_iter()
            .flatten()
            .all(listed)
    }
}

/// The arguments that would shadow what the gate says under any of `fields`.
pub(crate) fn shadowing<'a>(fields: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut keys = BTreeSet::new();
    for field in fields {
        if field.starts_with("args.") {
            keys.extend(["args", field]);
        } else if TOOL_FIELDS.contains(&field) || matches!(field, "agent_id" | "args") {
            keys.insert(field);
        }
    }
    keys.into_iter().map(str::to_owned).collect()
}

fn find<'a>(members: &'a Map, field: &str) -> FieldLookup<'a> {
    let nested = field.split_once('.').and_then(|(first, rest)| {
        rest.split('.').try_fold(members.get(first)?, |value, key| value.get(key))
    });
    match (present(members.get(field)), present(nested)) {
        (None, None) => FieldLookup::Nothing,
        (Some(literal), None) => FieldLookup::One(literal),
        (None, Some(nested)) => FieldLookup::Nested(nested),
        (Some(literal), Some(nested)) => FieldLookup::Both(literal, nested),
    }
}

fn present(value: Option<&Value>) -> Option<&Value> {
    value.filter(|value| !value.is_null())
}
