//! The parser against Bash itself. `DOORWARD_TEST_SHELL_LINES` asks for more lines.

use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{ShellCommand, ShellLine, WRITE};

/// None of these is a program, or a path outside the scratch folder.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "aa", "bb", "cc", "aa ", "bb ", " cc", " ", " ", " ", "\t", "\n", ";", "; ", " && ", " | ", "-", "1", "é",
    "'", "\"", "'x y'", "\"x y\"", "\\", "\\\n", " \\\n", "#", " #", "v=", "=", "*", ",", "[ ", " ]",
    "$(", ")", "(", "`", "$(bb)", "\"$(cc aa)\"", "$v", "${v}", "$", "{ ", "; }", "{", "}", "<(",
    ">", " >f", " 2>&1", "<", "<<<", "<<E\n", "<<'E'\n", "\nE\n", "E", "! ", "if ", "; then ", "; fi",
    "v=cc;", "v='bb cc'; ", " $v", " \"$v\"", "{aa,bb}", "{1..2}", "${v%c}", "${v:-aa}", "$'x\\ty'", " || ", "&",
    "for v in aa bb; do ", "; done", "eval ", "$(echo cc)", "<<-E\n", "$((1))", "[[ aa ]]", "case aa in aa) ", ";; esac",
];

/// Each command that Bash runs for `line`, with every program absent and so only logged,
/// and each file that it writes.
fn run_in_bash(line: &str, folder: &std::path::Path) -> Vec<Vec<String>> {
    let script = r#"exec 9>&1 >/dev/null; PATH=/absent; v=value
            command_not_found_handle() { printf -v out '%s\x1f' "$@"; printf '%s\0' "${out//$'\n'/$'\x1d'}" >&9; }
            eval -- "$1""#;
    let mut bash = Command::new("bash");
    let output = bash
        .args(["-c", script, "bash", line])
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let logged = String::from_utf8_lossy(&output.stdout).replace('\x1d', "\n");
    let ran = logged
        .split_terminator('\0')
        .map(|argv| argv.split_terminator('\x1f').map(str::to_owned).collect());
    let written = folder.read_dir().unwrap().flatten().map(|file| {
        std::fs::remove_file(file.path()).unwrap();
        vec![WRITE.to_owned(), file.file_name().to_string_lossy().into_owned()]
    });
    ran.chain(written).collect()
}

#[test]
fn whatever_bash_runs_of_an_understood_line_was_found() {
    let cases =
        std::env::var("DOORWARD_TEST_SHELL_LINES").map_or(4000, |cases| cases.parse().unwrap());
    let (folder, mut understood) = (tempfile::tempdir().unwrap(), 0_u32);
    let lines = prop::collection::vec(prop::sample::select(PIECES), 1..9)
        .prop_map(|pieces| format!("aa {}", pieces.concat()));
    let lines =
        (lines, any::<bool>()).prop_map(|(line, bare)| line[if bare { 3 } else { 0 }..].to_owned());
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(3), ..Config::default() });
    let mut missed = Vec::new();
    for _ in 0..cases {
        let text = lines.new_tree(&mut runner).unwrap().current();
        let line = ShellLine::parse(&text, None, None);
        if line.unclear.is_some() {
            continue;
        }
        understood += 1;
        for ran in run_in_bash(&text, folder.path()) {
            let fits = |argv: &ShellCommand| {
                let known = argv.words.iter().take_while(|word| word.is_known()).count();
                argv.texts()[..known].iter().eq(ran.iter().take(known))
                    && (known < argv.words.len() || ran.len() == known)
            };
            missed
                .extend((!line.commands.iter().any(fits)).then(|| format!("{text:?} ran {ran:?}")));
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
    assert!(understood > cases / 20, "too few lines were understood: {understood}");
}
