use std::sync::Arc;

use super::{Audience, Detector, MASK, Pattern, Redaction, Redactor, Stream};

mod builtin;
mod json;
mod labels;
mod model;
mod pattern;
mod personal;
mod stand_ins;
mod stream;
mod team;
mod text;

fn redactor(literals: &[&str], regexes: &[&str], secrets: &[&str]) -> Arc<Redactor> {
    let literals = literals.iter().map(|text| Pattern::literal(text));
    let patterns = literals.chain(regexes.iter().map(|source| Pattern::regex(source)));
    Arc::new(Redactor::new(&patterns.collect::<Result<Vec<_>, _>>().unwrap(), secrets).unwrap())
}

fn streamed<'a>(redactor: &Arc<Redactor>, pieces: impl IntoIterator<Item = &'a str>) -> String {
    let mut stream = Stream::new(Arc::clone(redactor));
    pieces.into_iter().map(|piece| stream.push(piece)).collect::<String>() + &stream.finish()
}

/// Checks the whole text, the text cut in two at every point, and one character at a time.
#[track_caller]
fn assert_masks(redactor: &Arc<Redactor>, text: &str, expected: &str) {
    assert_eq!(redactor.mask(text), expected);
    assert_eq!(redactor.finds(text), text != expected, "{text:?}");
    for (at, _) in text.char_indices() {
        let (head, tail) = text.split_at(at);
        assert_eq!(streamed(redactor, [head, tail]), expected, "{head:?} then {tail:?}");
    }
    assert_eq!(streamed(redactor, text.split_inclusive(|_| true)), expected, "{text:?}");
}

fn parse(json: &[u8]) -> serde_json::Result<doorward_value::Value> {
    serde_json::from_slice(json)
}

fn mixed(length: usize) -> String {
    "aB3dE6gH9k".chars().cycle().take(length).collect()
}

/// Checks that what stands between `«` and `»` is masked, and nothing else, and not again.
#[track_caller]
fn assert_masks_marked(redactor: &Arc<Redactor>, marked: &str) {
    let parts = marked.split(['«', '»']).enumerate();
    let expected: String = parts.map(|(at, part)| if at % 2 == 0 { part } else { MASK }).collect();
    assert_masks(redactor, &marked.replace(['«', '»'], ""), &expected);
    assert_eq!(redactor.mask(&expected), expected);
}

fn detecting(detectors: &[Detector]) -> Arc<Redactor> {
    let detect = |&detector| Redaction::Detect { detector, audiences: Audience::ALL.into() };
    let redactions: Vec<_> = detectors.iter().map(detect).collect();
    Arc::new(Redactor::of(&redactions, &[]).unwrap().toward(&[Audience::Model]))
}
