//! What the policy says about a tool itself, whoever calls it and in whatever version.

use std::sync::Arc;

use doorward_value::Value;

use super::rule;
use crate::cel::Expression;
use crate::data::name::Name;
use crate::file::{Risk, ToolEffect, WrittenReturns, WrittenTool};
use crate::schema::CompiledSchema;
use crate::shell::WORKDIR;
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;
use crate::verdict::{Approvers, Objection, Requirement};
use crate::{Code, Layer};

#[derive(Debug)]
pub(crate) struct Tool {
    name: String,
    pub version: Option<String>,
    pub risk: &'static str,
    pub approval: Option<Requirement>,
    pub effect: Option<ToolEffect>,
    /// The argument that holds a shell line.
    pub shell: Option<String>,
    /// The arguments that name files.
    pub files: Vec<(String, NamedFiles)>,
    /// Who decides on what cannot be judged.
    pub approvers: Approvers,
    /// The arguments that an approval does not bind.
    pub unbound: Vec<String>,
    pub returns: Returns,
    pub schema: Option<CompiledSchema>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NamedFiles {
    Read,
    Written,
    Patched,
}

impl Tool {
    pub fn compile(name: &str, written: &WrittenTool, section: Spot) -> Result<Self, Mistake> {
        if Name::versioned(name).version.is_some() || name.contains('*') {
            let mistake = section.key(name).mistake("a tool is listed here by its bare name");
            return Err(mistake.help("give its version as `version`, and use a rule for a pattern"));
        }
        let schema = written
            .schema
            .as_ref()
            .map(|schema| CompiledSchema::compile(schema, section.at(name).at("schema")));
        let at = section.at(name);
        let named = |arguments: &[String], how| {
            Vec::from_iter(arguments.iter().map(|it| (it.clone(), how)))
        };
        let files = [
            named(&written.reads, NamedFiles::Read),
            named(&written.writes, NamedFiles::Written),
            named(written.patch.as_slice(), NamedFiles::Patched),
        ]
        .concat();
        let has_commands = written.shell.is_some() || !files.is_empty();
        let approvers = match &written.approvers {
            Some(_)
                if written.risk != Some(Risk::High)
                    && written.effect.is_none()
                    && !has_commands =>
            {
                return Err(at.key("approvers").mistake(
                    "`approvers` goes only with `risk: high`, `effect`, `shell`, `patch`, `reads` or `writes`",
                ));
            }
            Some(given) => rule::approvers(given, at.at("approvers"))?,
            None => Approvers::default(),
        };
        let (shell, unbound) = (written.shell.clone(), written.unbound.clone());

        let returns =
            written.returns.as_ref().map(|returns| Returns::compile(returns, at.at("returns")));
        let returns = returns.transpose()?.unwrap_or_default();
        let approval = (written.risk == Some(Risk::High)).then(|| Requirement {
            rule: None,
            reason: format!("`{name}` is a high-risk tool, so a person must approve each call.")
                .into(),
            approvers: approvers.clone(),
        });
        let risk = written.risk.map_or("", |risk| match risk {
            Risk::Low => "low",
            Risk::Medium => "medium",
            Risk::High => "high",
        });
        let (name, version) = (name.to_owned(), written.version.clone());
        let schema = schema.transpose()?;
        let tool = Self {
            name,
            version,
            risk,
            approval,
            effect: written.effect,
            shell,
            files,
            approvers,
            unbound,
            returns,
            schema,
        };
        let judged = tool.command_arguments().find(|it| tool.unbound.iter().any(|name| name == it));
        match judged
            .map(|it| format!("an approval must bind `{it}`, which says what the call does"))
        {
            Some(why) => Err(at.at("unbound").mistake(why)),
            None => Ok(tool),
        }
    }

    /// The arguments that are judged as commands.
    pub fn command_arguments(&self) -> impl Iterator<Item = &str> {
        let has_patch = self.files.iter().any(|(_, how)| *how == NamedFiles::Patched);
        let folder = (has_patch || self.shell.is_some()).then_some(WORKDIR);
        let shell = self.shell.as_deref().into_iter().chain(folder);
        shell.chain(self.files.iter().map(|(argument, _)| argument.as_str()))
    }

    pub fn check_arguments(&self, args: &Value) -> Result<(), Objection> {
        let Some(why) = self.schema.as_ref().and_then(|schema| schema.mismatch("args", args))
        else {
            return Ok(());
        };
        let reason: Arc<str> = format!(
            "The arguments do not fit the schema of `{}`: {why}. Correct them and call again.",
            self.name
        )
        .into();
        Err(Objection::deny(Layer::Schema, Code::InvalidArguments, reason))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Returns {
    pub trusted: bool,
    pub labels: Vec<String>,
    pub vouches: Vec<(String, Expression)>,
}

impl Returns {
    pub fn compile(written: &WrittenReturns, spot: Spot) -> Result<Self, Mistake> {
        let vouch = |(kind, text): (&String, &String)| {
            Ok((kind.clone(), Expression::compile_on_result(text, spot.at("vouches").at(kind))?))
        };
        let vouches = written.vouches.iter().map(vouch).collect::<Result<_, _>>()?;
        Ok(Self { trusted: written.trusted, labels: written.labels.clone(), vouches })
    }
}
