//! `personal FILE DETECTOR…` masks a JSON list of texts. It prints the values that it found in each
//! text, and the seconds that the fastest pass over all of them took.

use std::hint::black_box;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, bail};
use doorward_content::{Audience, Namer, Original, Redaction, Redactor, StandIn};
use serde_json::json;

const PASSES: usize = 20;

#[derive(Default)]
struct Found(Mutex<Vec<String>>);

impl Namer for Found {
    fn name(&self, original: Original) -> Option<StandIn> {
        self.0.lock().expect("one thread").push(original.text);
        Some(StandIn(0))
    }
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [file, detectors @ ..] = arguments.as_slice() else { bail!("give a file and detectors") };
    let texts: Vec<String> = serde_json::from_slice(&std::fs::read(file)?)?;
    let mut redactions = Vec::new();
    for name in detectors {
        let detector = serde_json::from_value(json!(name))?;
        redactions.push(Redaction::Detect { detector, audiences: vec![Audience::Model] });
    }
    let values = Arc::new(Found::default());
    let redactor =
        Redactor::of(&redactions, &[])?.toward(&[Audience::Model]).naming(values.clone());

    let (mut found, mut seconds) = (Vec::new(), f64::INFINITY);
    for _ in 0..PASSES {
        let start = Instant::now();
        let search = |text: &String| {
            black_box(redactor.mask(text));
            std::mem::take(&mut *values.0.lock().expect("one thread"))
        };
        found = texts.iter().map(search).collect();
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    println!("{}", json!({"found": found, "seconds": seconds}));
    Ok(())
}
