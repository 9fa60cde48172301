//! `doorward init` and `doorward policy`.

mod lint;
mod reading;
mod replay;
mod suggest;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use doorward_gate::Version;
use doorward_gate::folder::read_text;
use doorward_policy::{Documents, Mistake, Policy, Source};
use doorward_server::api::PolicyFiles;
use serde_json::{Value, json};

use crate::check::{MAX_JSON_BYTES, object};
use crate::output::{self, Exit};
use crate::place::{Local, Place, Way};

pub const DEFAULT_FILE: &str = "doorward.yaml";

#[derive(clap::Args)]
pub struct PolicyFile {
    /// The policy
    #[arg(long, value_name = "FILE", default_value = DEFAULT_FILE)]
    policy: PathBuf,
}

impl PolicyFile {
    pub fn load(&self) -> Result<Policy> {
        load(&self.policy)
    }
}

/// Loads a policy with all that it includes, and prints its warnings.
pub fn load(file: &Path) -> Result<Policy> {
    load_quietly(file).inspect(|policy| warn(policy.warnings()))
}

fn load_quietly(file: &Path) -> Result<Policy> {
    let (folder, name) =
        (file.parent().unwrap_or(file), file.file_name().unwrap_or_default().to_string_lossy());
    let mut root = Some(
        read_text(file).with_context(|| format!("cannot read the policy {}", file.display()))?,
    );
    let policy = Policy::load(&name, &mut |name| {
        root.take().map_or_else(|| read_text(folder.join(name)), Ok)
    });
    policy.with_context(|| format!("the policy {} does not load", file.display()))
}

/// What no sandbox may reach, beside the data folder: the files of a policy that was loaded from
/// this path, and the user's state folder.
pub fn own_files(loaded: Option<(&Path, &Policy)>) -> Vec<PathBuf> {
    let files = loaded.into_iter().flat_map(|(root, policy)| {
        policy.files().into_iter().map(move |file| root.parent().unwrap_or(root).join(file.name))
    });
    files.chain(crate::place::state_folder()).collect()
}

fn warn(warnings: &[Mistake]) {
    warnings.iter().for_each(|warning| output::note(&format!("warning: {warning}")));
}

#[derive(clap::Args)]
pub struct Init {
    /// Govern Claude Code in this folder: write its policy, keys and hook settings
    #[arg(long)]
    claude_code: bool,
    /// Govern the MCP servers that a client's file, such as .mcp.json, lists
    #[arg(long, value_name = "FILE", conflicts_with = "claude_code")]
    from_mcp: Option<PathBuf>,
    #[command(flatten)]
    file: PolicyFile,
    #[command(flatten)]
    local: Local,
}

impl Init {
    pub fn run(self) -> Result<Exit> {
        if self.claude_code {
            return crate::hook::setup::claude_code(&self.file.policy, &self.local);
        }
        let (file, shown) = (&self.file.policy, self.file.policy.display());
        let converted = self.from_mcp.as_deref().map(crate::from_mcp::convert).transpose()?;
        let text =
            converted.as_ref().map_or(include_str!("../assets/starter.yaml"), |it| &it.policy);
        let written = File::create_new(file).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {shown}"))?;
        let option = if file == Path::new(DEFAULT_FILE) {
            String::new()
        } else {
            format!(" --policy {shown}")
        };
        say!("Wrote {shown}. Next:")?;
        if let Some(converted) = converted {
            return Ok(converted.print_next_steps(&option).map(|()| Exit::Success)?);
        }
        say!("  doorward policy test{option}")?;
        say!("  doorward key create --user you@example.com --agent helpdesk")?;
        say!("  doorward serve{option}")?;
        Ok(Exit::Success)
    }
}

#[derive(clap::Subcommand)]
pub enum PolicyCommand {
    /// Show which recent verdicts a policy would change, then make it the active one on every node
    Apply {
        #[command(flatten)]
        file: Draft,
        /// At a terminal, do not ask before changing verdicts
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Find rules that cannot fire, misspelt fields and grants that admit too much
    Lint(Draft),
    /// Show which recorded verdicts a draft would change
    Replay(replay::Command),
    /// Print a least-privilege policy, from what agents were allowed to do
    Suggest(suggest::Command),
    /// Run the policy's own tests
    Test(Draft),
    /// Judge JSON contexts, one a line on standard input, by AGT documents alone
    Eval {
        /// The documents, in the order in which they are pooled
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Changes nothing: the output is always JSON Lines
        #[arg(long, hide = true)]
        json: bool,
    },
    /// Print the JSON Schema of the policy file, for editors
    Schema,
}

#[derive(clap::Args)]
pub struct Draft {
    /// The policy, in place of --policy
    file: Option<PathBuf>,
    #[command(flatten)]
    default: PolicyFile,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Draft {
    fn path(&self) -> &Path {
        self.file.as_ref().unwrap_or(&self.default.policy)
    }

    fn load(&self) -> Result<Policy> {
        load(self.path())
    }
}

impl PolicyCommand {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Apply { file, yes, place } => apply(&file, yes, &place),
            Self::Lint(draft) => lint::run(&draft),
            Self::Replay(replay) => replay.run(),
            Self::Suggest(suggest) => suggest.run(),
            Self::Test(draft) => test(&draft),
            Self::Eval { files, .. } => eval(&files),
            Self::Schema => Ok(writeln!(io::stdout(), "{:#}", doorward_policy::schema())
                .map(|()| Exit::Success)?),
        }
    }
}

fn apply(draft: &Draft, yes: bool, place: &Place) -> Result<Exit> {
    let policy = draft.load()?;
    let preview = replay::preview(&policy, place);
    if let Some(preview) = preview.as_ref().filter(|it| it.calls > 0 && !draft.json) {
        replay::print(preview)?;
        say!()?;
        if !yes && !replay::is_confirmed(preview)? {
            say!("Nothing was applied.")?;
            return Ok(Exit::DeniedOrDamaged);
        }
    }
    let version: Version = match place.way()? {
        Way::Local(local) => {
            let files = own_files(Some((draft.path(), &policy)));
            local.act(async |gate, operator| {
                gate.installation().note_own_files(files)?;
                Ok(gate.apply_policy(operator, policy).await?)
            })?
        }
        Way::Remote(remote) => remote.submit(
            reqwest::Method::PUT,
            "/v1/policy",
            &PolicyFiles { files: policy.sources().files.clone() },
        )?,
    };
    if draft.json {
        let mut applied = json!(version);
        applied["replay"] = json!(preview);
        output::json(&applied)?;
    } else {
        say!(
            "Policy {} is active, applied by {} at {}.",
            version.hash,
            version.by,
            output::time(version.applied)
        )?;
    }
    Ok(Exit::Success)
}

fn test(draft: &Draft) -> Result<Exit> {
    let results = draft.load()?.run_tests(chrono::Utc::now());
    let failures: Vec<_> = results.iter().filter(|result| !result.passed).collect();
    let (passed, failed) = (results.len() - failures.len(), failures.len());
    if draft.json {
        output::json(&json!({"passed": passed, "failed": failed, "tests": results}))?;
    } else {
        failures.iter().try_for_each(|it| {
            say!("{}:{}: {}: {}", it.file, it.line, it.description, it.detail)
        })?;
        say!("{passed} passed, {failed} failed")?;
    }
    Ok(if failed == 0 { Exit::Success } else { Exit::DeniedOrDamaged })
}

/// Each line that is not blank gets one line of output, so the two can be matched up.
fn eval(files: &[PathBuf]) -> Result<Exit> {
    let source = |file: &PathBuf| {
        let name = file.display().to_string();
        Ok(Source { text: read_text(file).with_context(|| format!("cannot read {name}"))?, name })
    };
    let documents = Documents::load(&files.iter().map(source).collect::<Result<Vec<_>>>()?)?;
    warn(documents.warnings());
    let (mut input, mut out) = (
        BufReader::with_capacity(1 << 16, io::stdin().lock()),
        BufWriter::new(io::stdout().lock()),
    );
    let (mut line, mut exit) = (Vec::new(), Exit::Success);
    for number in 1_u64.. {
        // A program that waits for each answer gets it; a file is answered in bulk.
        if input.buffer().is_empty() {
            out.flush()?;
        }
        line.clear();
        match input.by_ref().take(MAX_JSON_BYTES as u64).read_until(b'\n', &mut line)? {
            0 => break,
            MAX_JSON_BYTES => {
                anyhow::bail!("line {number} is longer than {} MiB", MAX_JSON_BYTES >> 20)
            }
            _ => {}
        }
        let text = str::from_utf8(&line)
            .context("not UTF-8")
            .map(|text| text.trim_start_matches('\u{feff}').trim());
        if text.as_ref().is_ok_and(|text| text.is_empty()) {
            continue;
        }
        match text.and_then(object) {
            Ok(context) => {
                serde_json::to_writer(&mut out, &documents.evaluate(&Value::Object(context)))
                    .map_err(io::Error::from)?
            }
            Err(error) => {
                let error = format!("line {number}: {error:#}");
                output::note(&format!("error: {error}"));
                write!(
                    out,
                    "{}",
                    json!({"allowed": false, "action": "deny", "matched_rule": null, "error": error})
                )?;
                exit = Exit::BadInput;
            }
        }
        writeln!(out)?;
    }
    out.flush()?;
    Ok(exit)
}
