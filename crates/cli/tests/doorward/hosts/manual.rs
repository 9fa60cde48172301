//! The guide to guarding a coding agent, with a model that does as each of the guide's prompts says.

use super::*;
use crate::manual::{CODING_GUIDE, Page};

#[test]
fn the_guides_commands_run() {
    offline(|| {
        let guide = Page::read(CODING_GUIDE);
        for (host, start) in [("claude", "claude -p"), ("codex", "codex exec")] {
            let (laptop, script) = (Laptop::new(), guide.blocks("sh").concat());
            let asked = script.split("-p \"Run: ").skip(1).filter_map(|it| it.split('"').next());
            let turns = asked.flat_map(|line| [shell(host, line), Turn::say("Done.")]);
            laptop.provider.plays(turns.collect::<Vec<_>>());
            let script = script.replace("claude -p", start);
            let printed = laptop.shell(&format!("cd; exec 2>&1\n{script}"));
            for line in guide.blocks("text").concat().lines() {
                assert!(printed.contains(line), "{line} is not in:\n{printed}");
            }
        }
    });
}

#[test]
fn a_person_at_a_terminal_is_told_how_to_resume_behind_the_gate() {
    offline(|| {
        let laptop = Laptop::new();
        laptop.provider.plays(vec![Turn::say("Done."), Turn::say("Done.")]);
        let hint = "To resume behind the gate, start with `doorward claude`.";
        assert!(laptop.shell("script -qec 'doorward claude -p Hello.' /dev/null").contains(hint));
        assert!(!laptop.shell("doorward claude -p Hello. 2>&1 </dev/null").contains(hint));
    });
}
