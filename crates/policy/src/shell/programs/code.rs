//! What a one-line program in another language plainly does. It is searched, and not parsed.

use std::sync::LazyLock;

use regex::Regex;

use super::files::FileUse;
use super::wrappers::{HIDDEN, Wrapped, script};

/// The shell lines that it spells out.
pub(super) fn commands(code: &str) -> Vec<Wrapped> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        let runs = r"system|execSync|popen|subprocess\.[a-z_]+";
        Regex::new(&format!(r#"(?:{runs})\((?:'([^']+)'|"([^"]+)") *[,)]"#))
            .expect("the pattern is valid")
    });
    let has = |words: &[&str]| words.iter().any(|word| code.contains(word));
    if has(&["exec(", "eval("])
        && has(&["urlopen", "requests.get", "fetch(", "b64decode", "base64"])
        || has(&["socket", "Socket", "fsockopen"])
            && has(&["dup2", "pty.spawn", "/bin/sh", "/bin/bash"])
    {
        return vec![Wrapped::Unknown(HIDDEN)];
    } else if !has(&["system(", "execSync(", "popen(", "subprocess."]) {
        return Vec::new();
    }
    let lines = CALL.captures_iter(code).filter_map(|call| call.get(1).or(call.get(2)));
    lines.map(|line| script(line.as_str())).collect()
}

/// The paths that a one-line program plainly opens or removes.
pub(super) fn files(code: &str) -> Vec<(FileUse, String)> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        let removes = "rmtree|rmSync|rmdirSync|unlinkSync|unlink|os\\.remove|rm_rf|rm_r";
        let opens = "open|readFileSync|readFile|File\\.read|file_get_contents";
        let pattern =
            format!(r#"(?:({removes})|{opens})\((?:[a-z_.]+\()?['"]([^'"]+)['"](, ?['"][wa])?"#);
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let calls = CALL.captures_iter(code).map(|call| {
        let usage = match (call.get(1), call.get(3)) {
            (Some(_), _) => FileUse::Delete,
            (_, Some(_)) => FileUse::Write,
            _ => FileUse::Read,
        };
        (usage, call[2].to_owned())
    });
    if code.contains('(') { calls.collect() } else { Vec::new() }
}
