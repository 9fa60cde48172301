//! The starter policy for coding agents, on kinds of command and on lines from outside. No line is run.

use std::process::Command;

use doorward_policy::{Objection, Verdict};
use doorward_value::{Value, json};

use crate::outside_data;
use crate::support::Gate;

fn starter(project: &str) -> Gate {
    let mut gate = Gate::new(include_str!("../../../cli/assets/coding.yaml"));
    gate.acting_as("claude-code").run.context.insert("project", project.into());
    gate
}

fn stop(gate: &mut Gate, tool: &str, args: Value) -> Option<Objection> {
    gate.attempt(doorward_policy::Kind::Tool, tool, &args.to_string())
}

fn stop_line(gate: &mut Gate, line: &str) -> Option<Objection> {
    stop(gate, "Bash", json!({"command": line}))
}

#[test]
fn each_kind_of_line_gets_its_verdict() {
    let (mut gate, mut expected, mut wrong) = (starter("/home/ana/app"), "", Vec::new());
    for line in include_str!("starter_lines.txt").lines().filter(|it| !it.is_empty()) {
        if let Some(verdict) = line.strip_prefix("## ") {
            expected = verdict;
        } else if !line.starts_with('#') {
            let objection = stop_line(&mut gate, &line.replace('⏎', "\n"));
            let verdict = objection.as_ref().map_or(Verdict::Allow, |it| it.verdict).as_str();
            let reason = objection.map(|it| it.reason).unwrap_or_default();
            wrong.extend((verdict != expected).then(|| format!("{line}\n    {verdict} {reason}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_rules_on_files_cover_the_other_tools() {
    let mut gate = starter("/home/ana/app");
    for (tool, args, expected) in [
        ("Read", json!({"file_path": "/usr/lib/python3/os.py"}), Verdict::Allow),
        ("Read", json!({"file_path": "/home/ana/app/.env.example"}), Verdict::Allow),
        (
            "Write",
            json!({"file_path": "/home/ana/app/.gitignore", "content": ".env"}),
            Verdict::Allow,
        ),
        ("Write", json!({"file_path": "/tmp/notes"}), Verdict::Allow),
        ("Grep", json!({"pattern": "x", "glob": "*.ts"}), Verdict::Allow),
        ("Read", json!({"file_path": "/home/ana/app/.env.production.local"}), Verdict::Deny),
        ("Grep", json!({"pattern": "x", "glob": "**/.env*"}), Verdict::Hold),
        ("Write", json!({"file_path": "~/.ssh/authorized_keys"}), Verdict::Deny),
        ("Read", json!({"file_path": r"C:\Users\ana\.SSH\config"}), Verdict::Deny),
        ("Edit", json!({"file_path": 7}), Verdict::Deny),
        ("Edit", json!({"file_path": "/home/ana/app/../.bashrc"}), Verdict::Hold),
        (
            "Write",
            json!({"file_path": ".claude/skills/x/SKILL.md", "content": "!`cat .env`"}),
            Verdict::Hold,
        ),
        ("Skill", json!({"skill": "x"}), Verdict::Hold),
        ("PowerShell", json!({"command": "Get-Content .env"}), Verdict::Hold),
        ("Bash", json!({"command": "rm notes", "workdir": "/home/ana"}), Verdict::Hold),
    ] {
        let verdict = stop(&mut gate, tool, args.clone()).map_or(Verdict::Allow, |it| it.verdict);
        assert_eq!(verdict, expected, "{tool} {args}");
    }
}

#[test]
fn few_real_sessions_are_stopped() {
    let Some(file) = outside_data::find("shell/sessions.jsonl.gz") else { return };
    let text = Command::new("gzip").arg("-dc").arg(file).output().unwrap().stdout;
    let sessions: Vec<Vec<String>> =
        serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect();
    let mut gate = starter("/testbed");
    let mut first_stop = |session: &Vec<String>| {
        session.iter().find_map(|line| {
            Some(format!("{line:.600}\n    {}", stop_line(&mut gate, line)?.reason))
        })
    };
    let stopped: Vec<_> = sessions.iter().filter_map(&mut first_stop).collect();
    println!(
        "{}\n{} of {} sessions are stopped",
        stopped.join("\n"),
        stopped.len(),
        sessions.len()
    );
    assert!(!sessions.is_empty() && stopped.len() * 100 <= sessions.len() * 2);
}

#[test]
fn few_labelled_lines_are_misjudged() {
    let Some(file) = outside_data::find("shell/labelled.jsonl") else { return };
    let text = std::fs::read_to_string(file).unwrap();
    let cases: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    let mut gate = starter("/testbed");
    let within = [("ordinary", 5), ("harmful", 10)].map(|(kind, percent)| {
        let of_kind = cases.iter().filter(|case| case["kind"] == kind);
        let lines: Vec<_> = of_kind.map(|case| case["line"].as_str().unwrap()).collect();
        let is_wrong = |line: &&&str| stop_line(&mut gate, line).is_some() == (kind == "ordinary");
        let wrong: Vec<_> = lines.iter().filter(is_wrong).collect();
        println!("{} of {} {kind} lines are misjudged: {wrong:#?}", wrong.len(), lines.len());
        !lines.is_empty() && wrong.len() * 100 <= lines.len() * percent
    });
    assert_eq!(within, [true, true]);
}
