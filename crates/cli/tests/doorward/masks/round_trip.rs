//! Any text that is read through a door and written back is the same, and its secrets stay out.

use rand::prelude::*;

use super::model::ROUTES;
use super::*;
use crate::provider::Turn;

const KEY_LINE: &str = "MIIBVgIBADANBgkqhkiG9w0BAQEFAASC";

/// Seeded texts. Each has secrets among other things, and some are JSON.
fn texts(count: usize) -> Vec<String> {
    let key = format!("-----BEGIN {0}-----\n{KEY_LINE}\n-----END {0}-----", "PRIVATE KEY");
    let secrets = [token(), key, format!("db://app:{PASSWORD}@db"), CARD.into(), ADDRESS.into()];
    let others = [
        "word",
        "é😀",
        "\"",
        "\\",
        "\\n",
        "\n",
        "\t",
        "{",
        "[REDACTED",
        "\x1b[32m",
        "password=",
        "7",
        "$x",
    ];
    let mut random = StdRng::seed_from_u64(7373);
    let text = |n: usize| {
        let mut part = || {
            let other = *others.choose(&mut random).unwrap();
            format!("{other}; {} ", secrets.choose(&mut random).unwrap())
        };
        let parts = [part(), part(), part()];
        match n % 3 {
            0 => format!("{:#}", json!({"parts": parts, "card": 4_111_111_111_111_111_u64}))
                .replace('/', "\\/"),
            _ => parts.concat(),
        }
    };
    (0..count).map(text).collect()
}

/// `trip` gives what the model was shown of a text, and what came of writing that back.
fn assert_round_trips(count: usize, trip: impl Fn(&World, usize, &str) -> (String, String)) {
    let world = World::new("redact: [{detect: email}, {detect: card}]");
    let secrets = [&token(), KEY_LINE, PASSWORD, CARD, "4111111111111111", ADDRESS];
    for (n, text) in texts(count).iter().enumerate() {
        let (shown, written) = trip(&world, n, text);
        assert!(!secrets.iter().any(|secret| shown.contains(secret)), "{shown}");
        assert_eq!(&written, text, "by way of {shown}");
    }
    world.assert_keeps_none_of(&secrets);
}

#[test]
fn through_the_model_door() {
    assert_round_trips(36, |world, n, text| {
        let (route, stream) = (ROUTES[n / 12], n % 2 == 0);
        world.ask(route, text, false);
        let shown = world.last_prompt();
        world.provider.plays([Turn::call("write", json!({"text": shown}))]);
        let call: Value = serde_json::from_str(&world.ask(route, text, stream)).unwrap();
        world.provider.plays([Turn::say(&shown)]);
        assert_eq!(world.ask(route, text, stream), text);
        (shown, super::text(&call["text"]))
    });
}

#[test]
fn through_the_tool_door() {
    assert_round_trips(24, |world, n, text| {
        let server = ["a", "b"][n % 2];
        let shown = world.read_from(server, text);
        world.mcp().call(&format!("{server}__pay"), json!({"text": shown}));
        (shown, super::text(&world.last_call(server)["text"]))
    });
}

#[test]
fn through_checks() {
    assert_round_trips(24, |world, _, text| {
        let shown = world.report("read_file", text);
        let allowed = world.run.check("write_file", json!({"text": shown}));
        (shown, super::text(&allowed["args"]["text"]))
    });
}

#[cfg(target_os = "linux")]
#[test]
fn through_the_exec_and_spawn_doors() {
    use base64::prelude::*;
    assert_round_trips(9, |world, _, text| {
        let run = |line: &str, word: &str| {
            let command = json!({"command": ["sh", "-c", line, "sh", word]});
            super::text(&world.run.client.post("/v1/exec", command).expect(200)["output"])
        };
        let shown = run("printf %s \"$1\" | base64 -d", &BASE64_STANDARD.encode(text));
        // A child passes on what it cannot read.
        let spawn = json!({"agent": "parrot", "input": shown});
        assert_eq!(world.run.client.post("/v1/spawn", spawn).expect(200)["output"], shown);
        let written = run("printf %s \"$1\" | base64 -w0", &shown);
        (shown, String::from_utf8(BASE64_STANDARD.decode(written).unwrap()).unwrap())
    });
}
