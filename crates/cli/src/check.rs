//! `doorward check`.

use anyhow::{Context, Result};
use doorward_gate::Decision;
use doorward_policy::{Call, Kind, Objection, Person, RunFacts, Verdict, http};
use serde_json::Value;

use crate::input::{object, object_or_input};
use crate::output::{self, ExitStatus};
use crate::place::operator;
use crate::policy_file::{self, PolicyFile};

#[derive(clap::Args)]
pub struct CheckArgs {
    /// The tool, as NAME or NAME@VERSION. With --http, a request such as "GET docs.example/guide"
    tool: String,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(default_value = "{}")]
    args: String,
    /// Judge an HTTP request. Its arguments may give a `body` or `git`
    #[arg(long)]
    http: bool,
    /// The agent that calls
    #[arg(long)]
    agent: String,
    /// The person whose run it is [default: this machine's user]
    #[arg(long, value_name = "EMAIL")]
    user: Option<String>,
    /// A group that the person belongs to [default, without --user: those that the agent's role asks for]
    #[arg(long)]
    group: Vec<String>,
    /// The person is an administrator
    #[arg(long)]
    admin: bool,
    /// The run's context, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}")]
    context: String,
    /// The run's prompt
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// A tool that the run has already called
    #[arg(long, value_name = "TOOL")]
    called: Vec<String>,
    /// Suppose that the call names a mandate with these criteria
    #[arg(long, value_name = "JSON")]
    mandate: Option<String>,
    /// Print JSON, as the HTTP API does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyFile,
}

impl CheckArgs {
    pub fn run(mut self) -> Result<ExitStatus> {
        let policy = self.policy.load()?.narrowed(&policy_file::narrowing()?)?;
        let anyone = self.user.is_none();
        let name =
            self.user.map_or_else(|| operator().person().name.clone(), |user| user.to_lowercase());
        if self.group.is_empty() && anyone {
            self.group.extend(
                policy.agent(&self.agent).into_iter().flat_map(|agent| agent.groups().to_vec()),
            );
        }
        let history = policy.history_of(&self.called);
        let criteria = self.mandate.as_deref().map(object).transpose().context("--mandate")?;
        let args = object_or_input(&self.args).context("the arguments")?;
        let (kind, (tool, args)) = match self.http {
            true => {
                (Kind::Http, http::typed_request(&self.tool, &args).map_err(anyhow::Error::msg)?)
            }
            false => (Kind::Tool, (self.tool.clone(), Value::Object(args))),
        };
        let call = Call {
            kind,
            name: &tool,
            args: &args,
            agent: &self.agent,
            person: &Person { name, groups: self.group, admin: self.admin },
            run: &RunFacts {
                context: object(&self.context).context("--context")?,
                prompt: self.prompt,
                ..RunFacts::default()
            },
            history: &history,
            now: chrono::Utc::now(),
        };
        let dry_run = policy.dry_run_under(&call, criteria.map(Value::Object).as_ref());
        let mut decision = Decision::new(dry_run.objection.clone(), dry_run.observed.clone());
        decision.teach(&policy, &dry_run.mandates, &self.agent);
        if self.json {
            output::json(&decision)?;
        } else {
            say!("{}: {} calls {}", decision.verdict.as_str(), self.agent, self.tool)?;
            dry_run.objection.iter().try_for_each(explain)?;
            decision.criteria.iter().try_for_each(|it| say!("  fits    --mandate {it}"))?;
            if let Some(observed) = &dry_run.observed {
                say!("observed, not enforced: {}", observed.verdict.as_str())?;
                explain(observed)?;
            }
            dry_run.tags.iter().try_for_each(|tag| say!("  tagged  {tag}"))?;
        }
        Ok(match decision.verdict {
            Verdict::Allow => ExitStatus::Success,
            Verdict::Hold => ExitStatus::Held,
            Verdict::Deny => ExitStatus::DeniedOrDamaged,
        })
    }
}

fn explain(objection: &Objection) -> std::io::Result<()> {
    say!("  layer   {}", objection.layer.as_str())?;
    objection.rule.iter().try_for_each(|rule| say!("  rule    {rule}"))?;
    say!("  code    {}", objection.code)?;
    say!("  reason  {}", objection.reason)
}
