//! `redaction ENGINE FILE` prints the best of several scans of the file, in megabytes a second.

use std::hint::black_box;
use std::time::Instant;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use anyhow::{Result, bail, ensure};
use doorward_content::{MASK, Pattern, Redactor, keywords};

const SCANS: usize = 10;
const LITERAL: &str = "project-osprey";
const HELD: &str = "held-by-doorward-7373";

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [engine, file] = arguments.as_slice() else { bail!("give an engine and a file") };
    let text = std::fs::read_to_string(file)? + " " + LITERAL;
    let search = |kind| -> Result<f64> {
        let keywords = keywords().chain([LITERAL, "ACME-", HELD]);
        let searcher = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::DFA))
            .match_kind(kind)
            .build(keywords)?;
        speed(&text, |text| searcher.find_iter(text).count() > 0)
    };
    let speed = match engine.as_str() {
        "aho-corasick" => search(MatchKind::Standard)?,
        // Only leftmost matching can use vector instructions.
        "vectorised aho-corasick" => search(MatchKind::LeftmostFirst)?,
        "Doorward" => {
            let patterns = [Pattern::literal(LITERAL)?, Pattern::regex(r"ACME-\d{8}")?];
            let redactor = Redactor::new(&patterns, &[HELD])?;
            speed(&text, |text| redactor.mask(text).ends_with(MASK))?
        }
        _ => bail!("there is no engine {engine}"),
    };
    println!("{speed}");
    Ok(())
}

fn speed(text: &str, finds: impl Fn(&str) -> bool) -> Result<f64> {
    let mut best = f64::INFINITY;
    for _ in 0..SCANS {
        let start = Instant::now();
        ensure!(finds(black_box(text)), "the secret at the end was missed");
        best = best.min(start.elapsed().as_secs_f64());
    }
    Ok(text.len() as f64 / 1e6 / best)
}
