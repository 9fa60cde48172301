use doorward_content::Pattern;
use doorward_value::json;
use rand::prelude::*;

use super::reading::MIN_REQUEST_BYTES;
use super::*;
use crate::model::mask;
use crate::model::spelling::respell;

const PIECES: [&str; 12] =
    ["osprey", "heron", "\"", "\\", ",", ":", "]", "}", "[", "{", "\u{c}", "\"messages\":1,"];

fn conversation(random: &mut StdRng) -> String {
    let mut text = |words| {
        let word = |_| *["été\n", "\"so\" ", "path/", "plain "].choose(random).unwrap();
        (0..words).map(word).collect::<String>()
    };
    let message = |n| json!({"role": "user", "content": text(n % 5 * 60), "n": 1.50});
    let messages: Vec<_> = (0..20).map(message).collect();
    let request = json!({"model": "m", "system": text(80), "messages": messages, "tools": []});
    if random.random() { format!("{request:#}") } else { request.to_string() }
}

/// Each turn is the first with a piece put in or a character left out, under one of two policies.
#[test]
fn remembering_changes_neither_what_is_read_nor_what_is_sent() {
    let redactors = ["osprey", "heron"]
        .map(|word| Redactor::new(&[Pattern::literal(word).unwrap()], &[]).unwrap());
    let (mut repeated, mut masked, mut refused) = (0, 0, 0);
    for seed in 0..20 {
        let (random, seen) = (&mut StdRng::seed_from_u64(seed), SeenParts::default());
        let mut whole = conversation(random);
        assert!(whole.len() > MIN_REQUEST_BYTES);
        for _ in 0..40 {
            let mut text = whole.clone();
            let marks: Vec<_> = text.match_indices(['{', '}', '[', ']']).map(|it| it.0).collect();
            let at = match random.random() {
                true => text.floor_char_boundary(random.random_range(0..text.len())),
                false => *marks.choose(random).unwrap(),
            };
            match random.random_ratio(1, 5) {
                true => _ = text.remove(at),
                false => text.insert_str(at, PIECES.choose(random).unwrap()),
            }
            let read = seen.parse(Party::NODE, Endpoint::Chat, &text);
            let Ok(mut expected) = json::parse(text.as_bytes()) else {
                assert!(read.is_err(), "{seed}: {text}");
                refused += 1;
                continue;
            };
            let (mut request, repeats) = read.unwrap();
            assert_eq!(request, expected, "{seed}");

            let redactor = redactors.choose(random).unwrap();
            masked += usize::from(mask::request(Endpoint::Chat, redactor, &mut expected));
            repeats
                .mask(redactor, &mut request, |it| _ = mask::request(Endpoint::Chat, redactor, it));
            assert_eq!(repeats.respell(&text, &request), respell(&text, &expected), "{seed}");
            repeated += repeats.0.iter().filter(|it| Arc::strong_count(&it.part) > 1).count();
            whole = text;
        }
    }
    assert!(repeated > 1000 && masked > 20 && refused > 100, "{repeated} {masked} {refused}");
}

#[test]
fn only_what_was_searched_before_and_had_no_secret_is_light_work() {
    let redactor = Redactor::new(&[Pattern::literal("osprey").unwrap()], &[]).unwrap();
    let is_light_in_turns = |content: Value| {
        let (seen, text) = (SeenParts::default(), json!({"messages": [{"content": content}]}));
        let text = text.to_string();
        [(); 2].map(|()| {
            let light = seen.parse_within(text.len() / 2, Party::NODE, Endpoint::Chat, &text);
            let (mut request, repeats) = seen.parse(Party::NODE, Endpoint::Chat, &text).unwrap();
            repeats.mask(&redactor, &mut request, |it| {
                _ = mask::request(Endpoint::Chat, &redactor, it)
            });
            light.is_some()
        })
    };
    assert_eq!(is_light_in_turns("heron ".repeat(MIN_REQUEST_BYTES).into()), [false, true]);
    assert_eq!(is_light_in_turns("osprey ".repeat(MIN_REQUEST_BYTES).into()), [false, false]);
    assert_eq!(is_light_in_turns(vec![0; MIN_REQUEST_BYTES].into()), [false, false]);
}

#[test]
fn a_clean_part_is_searched_again_only_for_another_caller_or_once_it_has_changed() {
    let (seen, redactor) = (SeenParts::default(), Redactor::new(&[], &[]).unwrap());
    let text = json!({"messages": [{"content": "x".repeat(MIN_REQUEST_BYTES)}]}).to_string();
    let is_searched = |party, change: fn(&mut Value)| {
        let (mut request, repeats) = seen.parse(party, Endpoint::Chat, &text).unwrap();
        let mut is_searched = false;
        change(&mut request);
        repeats.mask(&redactor, &mut request, |it| is_searched = it["messages"][0].is_object());
        is_searched
    };
    let (ann, bob) = (Party::agent("ann"), Party::agent("bob"));
    assert_eq!([ann, ann, bob].map(|it| is_searched(it, |_| ())), [true, false, true]);
    assert!(is_searched(ann, |it| it["messages"][0]["content"] = "withheld".into()));
}
