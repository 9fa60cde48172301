//! A value behaves as serde_json's does, and a copy is never changed with its original.

use doorward_value::{Map, Value, json};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(24), ..ProptestConfig::default() }
}

fn documents() -> impl Strategy<Value = serde_json::Value> {
    let number = "-?(0|[1-9][0-9]{0,30})(\\.[0-9]{1,9})?([eE][+-]?[0-9]{1,3})?";
    let scalar = prop_oneof![
        any::<Option<bool>>().prop_map(serde_json::Value::from),
        number.prop_map(|digits| serde_json::Value::Number(digits.parse().expect("a number"))),
        ".{0,30}".prop_map(serde_json::Value::from),
    ];
    scalar.prop_recursive(3, 80, 24, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..24).prop_map(serde_json::Value::from),
            prop::collection::vec(("[a0~/]{0,3}", inner), 0..24)
                .prop_map(serde_json::Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_document_is_read_written_and_searched_alike(
        expected in documents(),
        pointer in "/?([a01+]|~0|~1|/){0,5}",
    ) {
        let text = expected.to_string();
        let value = json::parse(text.as_bytes())?;
        prop_assert_eq!(value.to_string(), text.as_str());
        prop_assert_eq!(format!("{value:#}"), format!("{expected:#}"));
        prop_assert_eq!(&serde_json::from_str::<Value>(&text)?, &value);
        prop_assert_eq!(&Value::from(expected.clone()), &value);
        prop_assert_eq!(value.pointer(&pointer).map(Into::into), expected.pointer(&pointer).cloned());
    }

    /// Objects of this size pass back and forth over the size at which they are indexed.
    #[test]
    fn an_object_changes_alike_and_its_copies_stay_as_they_were(
        steps in prop::collection::vec((0..8u8, 0..26u8), 0..150),
    ) {
        let (mut map, mut expected, mut copies) = (Map::new(), serde_json::Map::new(), Vec::new());
        for (at, (step, key)) in steps.into_iter().enumerate() {
            let key = key.to_string();
            match step {
                0 => prop_assert_eq!(map.remove(&key), expected.shift_remove(&key).map(Value::from)),
                1 => copies.push((map.clone(), serde_json::to_string(&expected)?)),
                2 => {
                    map.retain(|name, _| *name != key);
                    expected.retain(|name, _| *name != key);
                }
                _ => {
                    let before = expected.insert(key.clone(), at.into()).map(Value::from);
                    prop_assert_eq!(map.insert(key, at.into()), before);
                }
            }
            prop_assert_eq!(serde_json::to_string(&map)?, serde_json::to_string(&expected)?);
            prop_assert!(expected.iter().all(|(key, it)| map[key] == Value::from(it.clone())));
        }
        for (copy, text) in copies {
            prop_assert_eq!(serde_json::to_string(&copy)?, text);
        }
    }
}

#[test]
fn the_order_of_members_does_not_count() {
    assert_eq!(json!({"a": 1, "b": [2]}), json!({"b": [2], "a": 1}));
    assert_ne!(json!({"a": 1, "b": null}), json!({"a": 1, "c": null}));
}

#[test]
fn an_identity_ends_with_any_change() {
    let original = Map::from_iter([("text", json!(["a"]))]);
    assert!(original.identity().is_none());
    let mut copy = original.clone();
    let identity = copy.identity();
    assert!(identity.is_some() && identity == original.identity());
    drop(original);
    copy.values_mut().for_each(|it| it[0] = "b".into());
    let _again = copy.clone();
    assert!(copy.identity() != identity && identity.is_some_and(|it| !it.is_alive()));
}
