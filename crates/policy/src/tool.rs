//! What the policy says about a tool itself, whoever calls it and in whatever version.

use std::sync::Arc;

use serde_json::Value;

use crate::file::{self, Risk};
use crate::mistake::shortened;
use crate::name::Name;
use crate::provenance::Returns;
use crate::shell::Shell;
use crate::yaml::Spot;
use crate::{Approvers, Layer, Mistake, Objection, Requirement};

#[derive(Debug)]
pub(crate) struct Tool {
    name: String,
    pub version: Option<String>,
    pub risk: &'static str,
    pub approval: Option<Requirement>,
    pub shell: Option<Shell>,
    pub returns: Returns,
    pub schema: Option<jsonschema::Validator>,
}

impl Tool {
    pub fn compile(name: &str, written: &file::Tool, section: Spot) -> Result<Self, Mistake> {
        if Name::versioned(name).version.is_some() || name.contains('*') {
            let mistake = section.key(name).mistake("a tool is listed here by its bare name");
            return Err(mistake.help("give its version as `version`, and use a rule for a pattern"));
        }
        let schema = written
            .schema
            .as_ref()
            .map(|schema| compile_schema(schema, section.at(name).at("schema")));
        let at = section.at(name);
        let approvers = match &written.approvers {
            Some(_) if written.risk != Some(Risk::High) && written.shell.is_none() => {
                return Err(at
                    .key("approvers")
                    .mistake("`approvers` goes only with `risk: high` or `shell`"));
            }
            Some(given) => crate::rule::approvers(given, at.at("approvers"))?,
            None => Approvers::default(),
        };
        let shell =
            written.shell.as_deref().map(|argument| Shell::new(argument, approvers.clone()));
        let returns =
            written.returns.as_ref().map(|returns| Returns::compile(returns, at.at("returns")));
        let returns = returns.transpose()?.unwrap_or_default();
        let approval = (written.risk == Some(Risk::High)).then(|| Requirement {
            rule: None,
            reason: format!("`{name}` is a high-risk tool, so a person must approve each call.")
                .into(),
            approvers,
        });
        let risk = written.risk.map_or("", |risk| match risk {
            Risk::Low => "low",
            Risk::Medium => "medium",
            Risk::High => "high",
        });
        let (name, version) = (name.to_owned(), written.version.clone());
        Ok(Self { name, version, risk, approval, shell, returns, schema: schema.transpose()? })
    }

    pub fn check_arguments(&self, args: &Value) -> Result<(), Objection> {
        let Some(why) = self.schema.as_ref().and_then(|schema| misfit(schema, "args", args)) else {
            return Ok(());
        };
        let reason: Arc<str> = format!(
            "The arguments do not fit the schema of `{}`: {why}. Correct them and call again.",
            self.name
        )
        .into();
        Err(Objection::deny(Layer::Schema, "invalid_arguments", reason))
    }
}

/// Why `value`, which is called `name`, does not fit `schema`. It quotes no value.
pub(crate) fn misfit(schema: &jsonschema::Validator, name: &str, value: &Value) -> Option<String> {
    if !crate::json::numbers_are_in_range(value) {
        return Some("a number is too long to handle exactly".to_owned());
    }
    let error = schema.validate(value).err()?;
    // A key may be a secret, which the redactor finds only if it is neither escaped nor cut.
    let keys = error.instance_path().as_str().split('/').skip(1);
    let keys = keys.map(|key| if key.contains('~') { "*" } else { key });
    let place = [name].into_iter().chain(keys).collect::<Vec<_>>().join(".");
    let why = shortened(&error.masked_with(format!("`{place}`")).to_string(), 300);
    Some(match why.strip_suffix('…').map(|cut| cut.rsplit_once(' ').unwrap_or_default()) {
        Some(("", _)) => format!("a member of `{name}` does not fit"),
        Some((whole_words, _)) => format!("{whole_words} …"),
        None => why,
    })
}

pub(crate) fn compile_schema(schema: &Value, spot: Spot) -> Result<jsonschema::Validator, Mistake> {
    jsonschema::options().offline().should_validate_formats(true).build(schema).map_err(|error| {
        let path = error.instance_path().as_str().split('/');
        path.fold(spot, Spot::at).mistake(format!("invalid JSON Schema: {error}"))
    })
}
