//! `doorward schema`, `mandate` and `receipt`. What an agent runs answers in JSON.

use anyhow::{Context, Result, bail};
use doorward_gate::{MandateFilter, MandatePage, MandateStatus, MandateView};
use doorward_value::{Map, Value};
use uuid::Uuid;

use crate::input::object_or_input;
use crate::output::{self, ExitStatus, clip, time};
use crate::place::{InstallationArgs, LocalOrRemote, ServerArgs};

const CELL_CHARS: usize = 60;

/// A server, and how to print its answer.
#[derive(clap::Args)]
pub struct Asking {
    /// Print the JSON on one line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

impl Asking {
    fn get(&self, path: &str) -> Result<ExitStatus> {
        self.print(&self.server.remote()?.get(path, &())?)?;
        Ok(ExitStatus::Success)
    }

    fn post(&self, path: &str, body: &Map) -> Result<ExitStatus> {
        let answer: Value = self.server.remote()?.post(path, body)?;
        self.print(&answer)?;
        let failed = answer["status"] == MandateStatus::Failed.as_str();
        Ok(if failed { ExitStatus::DeniedOrDamaged } else { ExitStatus::Success })
    }

    fn print(&self, answer: &Value) -> std::io::Result<()> {
        if self.json {
            return output::json(answer);
        }
        format!("{answer:#}").lines().try_for_each(output::line)
    }
}

#[derive(clap::Subcommand)]
pub enum SchemaCommand {
    /// List the contract types
    List(Asking),
    /// Show a contract type's criteria, evidence and examples
    Get {
        /// Such as ACH-TXN-v1
        r#type: String,
        #[command(flatten)]
        asking: Asking,
    },
}

impl SchemaCommand {
    pub fn run(self) -> Result<ExitStatus> {
        match self {
            Self::List(asking) => asking.get("/v1/schemas"),
            Self::Get { r#type, .. }
                if !r#type.starts_with(char::is_alphanumeric)
                    || r#type.contains(['/', '\\', '?', '#']) =>
            {
                bail!("that is no contract type; `doorward schema list` lists them")
            }
            Self::Get { r#type, asking } => asking.get(&format!("/v1/schemas/{type}")),
        }
    }
}

#[derive(clap::Subcommand)]
pub enum MandateCommand {
    /// Commit to one call; then make it with the id as its argument mandateId
    #[command(group = typed())]
    Create {
        /// The contract type
        #[arg(long)]
        r#type: String,
        /// {"criteria": {...}}, or - to read that from standard input
        #[arg(long, value_name = "JSON")]
        data: String,
        /// The agent that commits, if the key has several
        #[arg(long)]
        agent: Option<String>,
        #[command(flatten)]
        asking: Asking,
    },
    /// Show a mandate, its receipt and what to do next
    Get {
        /// The mandate's id
        id: Uuid,
        #[command(flatten)]
        asking: Asking,
    },
    /// Cancel an unused mandate or, as an administrator, write off its receipt
    Cancel {
        /// The mandate's id
        id: Uuid,
        #[command(flatten)]
        asking: Asking,
    },
    /// List mandates, newest first, with commitment and delivery side by side
    List(MandateListArgs),
}

impl MandateCommand {
    pub fn run(self) -> Result<ExitStatus> {
        match self {
            Self::Create { r#type, data, agent, asking } => {
                let mut body = body(&data, &["criteria"])?;
                if *body.get_or_insert("contractType", || r#type.as_str().into()) != r#type {
                    bail!("--type and the `contractType` in --data differ");
                }
                if let Some(agent) = agent {
                    body.get_or_insert("agent", || agent.into());
                }
                asking.post("/v1/mandates", &body)
            }
            Self::Get { id, asking } => asking.get(&format!("/v1/mandates/{id}")),
            Self::Cancel { id, asking } => {
                asking.post(&format!("/v1/mandates/{id}/cancel"), &Map::new())
            }
            Self::List(list) => list.run(),
        }
    }
}

#[derive(clap::Subcommand)]
pub enum ReceiptCommand {
    /// After the call, report what it delivered; exits 1 if that fails the mandate
    #[command(group = typed())]
    Submit {
        /// The mandate's id
        id: Uuid,
        /// {"evidence": {...}} or {"error": "why"}, or - to read that from standard input
        #[arg(long, value_name = "JSON")]
        data: String,
        #[command(flatten)]
        asking: Asking,
    },
}

impl ReceiptCommand {
    pub fn run(self) -> Result<ExitStatus> {
        let Self::Submit { id, data, asking } = self;
        asking.post(&format!("/v1/mandates/{id}/receipts"), &body(&data, &["evidence", "error"])?)
    }
}

/// Keeps `DOORWARD_DATA`, which names the data folder, from standing in for this `--data`.
fn typed() -> clap::ArgGroup {
    clap::ArgGroup::new("target").arg("data")
}

/// `--data` as a request's body. If it has none of `members`, it is the first of them itself.
fn body(data: &str, members: &[&str]) -> Result<Map> {
    let given = object_or_input(data)
        .with_context(|| format!(r#"--data takes {{"{}": {{...}}}}"#, members[0]))?;
    if members.iter().any(|member| given.contains_key(member)) {
        return Ok(given);
    }
    Ok(Map::from_iter([(members[0].to_owned(), given.into())]))
}

#[derive(clap::Args)]
pub struct MandateListArgs {
    /// Only ACTIVE, USED, FULFILLED, FAILED, EXPIRED or CANCELLED ones
    #[arg(long, value_parser = |text: &str| Value::from(text.to_uppercase()).read::<MandateStatus>())]
    status: Option<MandateStatus>,
    /// Only those that are overdue or failed
    #[arg(long)]
    attention: bool,
    /// Only this agent's
    #[arg(long)]
    agent: Option<String>,
    /// Only those older than this one
    #[arg(long, value_name = "ID")]
    before: Option<Uuid>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: InstallationArgs,
}

impl MandateListArgs {
    fn run(self) -> Result<ExitStatus> {
        let Self { status, attention, agent, before, json, place } = self;
        let filter = MandateFilter { status, attention, agent, before, limit: None };
        let page: MandatePage = match place.local_or_remote()? {
            LocalOrRemote::Remote(remote) => remote.get("/v1/mandates", &filter)?,
            LocalOrRemote::Local(local) => local
                .act(async |gate, operator| Ok(gate.mandates.list(operator, filter).await?))?,
        };
        output::warn_of_damage(page.damage.as_deref());
        match page.next {
            _ if json => output::json(&page)?,
            None if page.mandates.is_empty() => say!("No mandates.")?,
            next => {
                page.mandates.iter().try_for_each(print)?;
                next.iter().try_for_each(|id| say!("There may be older ones: --before {id}"))?;
            }
        }
        Ok(ExitStatus::Success)
    }
}

fn print(mandate: &MandateView) -> std::io::Result<()> {
    let MandateView { id, status, contract_type, agent, person, criteria, evidence, .. } = mandate;
    let note = match (mandate.overdue, mandate.first_hand) {
        (true, _) => ", receipt OVERDUE",
        (_, true) => ", first-hand",
        _ => "",
    };
    say!("{id}  {contract_type}  {}{note}", status.as_str())?;
    say!("  {agent}, for {person}, at {}", time(mandate.created))?;
    mandate.call.iter().try_for_each(|call| say!("  used by {} in run {}", call.tool, call.run))?;
    let lines = side_by_side(criteria.as_ref(), evidence.as_ref(), mandate.error.as_deref());
    lines.iter().try_for_each(|line| say!("  {line}"))?;
    let mut failed = mandate.checks.iter().filter(|check| !check.passed);
    failed.try_for_each(|failed| say!("  FAILED: {}", failed.finding()))?;
    say!()
}

/// A table with a line for each member of either side.
pub fn side_by_side(
    criteria: Option<&Value>,
    evidence: Option<&Value>,
    error: Option<&str>,
) -> Vec<String> {
    let rows = doorward_gate::pair_up(criteria, evidence).into_iter().map(|(name, sides)| {
        let [committed, delivered] =
            sides.map(|side| side.map(Value::to_string).unwrap_or_default());
        [name, &committed, &delivered].map(|cell| clip(cell, CELL_CHARS))
    });
    let mut lines = output::columns(["", "committed", "delivered"], rows);
    if lines.len() == 1 {
        lines.clear();
    }
    lines.extend(error.map(|error| format!("error: {error}")));
    lines
}
