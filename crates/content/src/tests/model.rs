//! Compares the scan with the plainest reading of its promise, on random patterns and texts.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::{Anchored, Input};

use super::{assert_masks, redactor, streamed};
use crate::{MASK, Pattern};

/// Tries every pattern at every place, and masks each run of covered bytes.
fn naive_mask(literals: &[&str], regexes: &[&str], secrets: &[&str], text: &str) -> String {
    let engines: Vec<_> = regexes.iter().map(|source| PikeVM::new(source).unwrap()).collect();
    let mut covered = vec![false; text.len()];
    for (at, _) in text.char_indices() {
        let rest = &text[at..];
        let lower = rest.to_ascii_lowercase();
        let literals = literals.iter().filter(|word| lower.starts_with(&word.to_ascii_lowercase()));
        let secrets = secrets.iter().filter(|word| rest.starts_with(**word));
        let input = Input::new(text).range(at..).anchored(Anchored::Yes);
        let matches =
            engines.iter().filter_map(|vm| vm.find(&mut vm.create_cache(), input.clone()));
        for length in literals.chain(secrets).map(|word| word.len()).chain(matches.map(|m| m.len()))
        {
            covered[at..at + length].fill(true);
        }
    }
    let mut masked = String::new();
    for (at, letter) in text.char_indices() {
        if !covered[at] {
            masked.push(letter);
        } else if at == 0 || !covered[at - 1] {
            masked.push_str(MASK);
        }
    }
    masked
}

fn regexes() -> impl Strategy<Value = String> {
    let atoms = ["a", "b", "aba", "é", "[ab]", "[^a]", ".", "(?i:ab)", " ", r"\n", "😀"];
    let looks = [r"\b", r"\B", r"(?-u:\b)", "^", "$", "(?m:^)", "(?m:$)"];
    let leaf = prop_oneof![4 => select(atoms.to_vec()), 1 => select(looks.to_vec())];
    let repeats = vec!["*", "+", "?", "*?", "+?", "??", "{2,3}"];
    leaf.prop_map(String::from)
        .prop_recursive(4, 12, 3, move |inner| {
            prop_oneof![
                3 => prop::collection::vec(inner.clone(), 2..4).prop_map(|parts| parts.concat()),
                1 => (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("({a}|{b})")),
                2 => (inner, select(repeats.clone())).prop_map(|(a, by)| format!("(?:{a}){by}")),
            ]
        })
        .prop_filter("a valid pattern", |source| Pattern::regex(source).is_ok())
}

fn texts(lengths: std::ops::Range<usize>) -> impl Strategy<Value = Vec<&'static str>> {
    let units = vec!["a", "a", "b", "aba", "abab", "A", "B", "é", "😀", " ", "\n", "-"];
    prop::collection::vec(select(units), lengths)
}

fn words() -> impl Strategy<Value = Vec<&'static str>> {
    prop::sample::subsequence(vec!["B", "ab", "aba", "bé", "a a", "Abab", "ababaabab"], 0..3)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7373),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_covered_byte_is_masked_wherever_the_text_is_split(
        literals in words(),
        regexes in prop::collection::vec(regexes(), 0..3),
        secrets in words(),
        texts in prop::collection::vec(texts(0..16), 3),
    ) {
        let regexes: Vec<&str> = regexes.iter().map(String::as_str).collect();
        let redactor = redactor(&literals, &regexes, &secrets);
        for pieces in texts {
            let text = pieces.concat();
            let expected = naive_mask(&literals, &regexes, &secrets, &text);
            assert_masks(&redactor, &text, &expected);
            assert_eq!(streamed(&redactor, pieces), expected);
        }
    }
}
