//! `doorward list-commands`: the command line, described for an agent.

use anyhow::Result;
use doorward_value::{Value, json};

use crate::output::{self, ExitStatus};

const WORKFLOW: [&str; 5] = [
    "doorward schema list",
    "doorward schema get TYPE",
    r#"doorward mandate create --type TYPE --data '{"criteria": {...}}'"#,
    "make the call, with the mandate's id as its argument `mandateId`",
    r#"doorward receipt submit ID --data '{"evidence": {...}}'"#,
];

#[derive(clap::Args)]
pub struct ListCommands {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl ListCommands {
    pub fn run(self, root: &clap::Command) -> Result<ExitStatus> {
        let commands = leaves(root, "doorward");
        if self.json {
            let entry =
                |[usage, about]: &[String; 2]| json!({"usage": usage, "description": about});
            let commands: Value = commands.iter().map(entry).collect();
            output::json(&json!({"workflow": WORKFLOW, "commands": commands}))?;
            return Ok(ExitStatus::Success);
        }
        say!("When a call needs a mandate:")?;
        (1..).zip(WORKFLOW).try_for_each(|(n, step)| say!("  {n}. {step}"))?;
        say!()?;
        commands.iter().try_for_each(|[usage, about]| say!("{usage}: {about}"))?;
        Ok(ExitStatus::Success)
    }
}

/// Each command below `parent` that can be run, with what it has to be given, and what it does.
fn leaves(parent: &clap::Command, line: &str) -> Vec<[String; 2]> {
    let mut found = Vec::new();
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let line = format!("{line} {}", command.get_name());
        let needed = command.get_arguments().filter(|it| it.is_required_set()).map(|it| {
            let value =
                it.get_value_names().and_then(<[_]>::first).map_or("", |name| name.as_str());
            it.get_long().map_or_else(|| format!(" {value}"), |long| format!(" --{long} {value}"))
        });
        if !command.is_subcommand_required_set() {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            found.push([format!("{line}{}", needed.collect::<String>()), about]);
        }
        found.extend(leaves(command, &line));
    }
    found
}
