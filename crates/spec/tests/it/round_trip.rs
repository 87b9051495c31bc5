use kedger_spec::*;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{CLUSTER, manifests, rules, seeded, source, with};

/// Pieces that mean something to YAML.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "word", "é", "😀", " ", "  ", "\n", "\n", "\t", "\r", "\0", "\u{85}", "\u{a0}", "\u{2028}",
    "\u{feff}", ":", "#", "-", "---", "...", "?", ",", "[", "]", "{", "}", "&", "*", "!", "|", ">",
    "'", "\"", "\\", "%", "$(x)", "<<", "~", "null", "true", "no", "0", "1", ".", "1.30", "e3", "0x",
];

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(select(PIECES), 0..5).prop_map(|pieces| pieces.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        8 => text().prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 60, 6, |inner| {
        let key = text().prop_map(|key| key.replace(char::is_control, ""));
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn what_is_written_reads_back_equal(value in value()) {
        let extra = vec![("x".to_owned(), value.clone(), "--x".to_owned())];
        let options = Options { name: "a.test".into(), extra, ..Options::default() };
        let documents = new_cluster(&options, &rules()).unwrap().documents();
        let yaml = to_yaml(&documents);
        let again = read(&[source(yaml.clone())]);
        prop_assert_eq!(again.as_ref(), Ok(&documents), "{}", yaml);
        prop_assert_eq!(&documents[0].value()["spec"]["x"], &value);
    }

    #[test]
    fn a_damaged_file_is_accepted_or_refused_with_a_place(
        damage in prop::collection::vec((0..CLUSTER.len(), 0..12_usize, text()), 1..3),
    ) {
        let mut bytes = CLUSTER.as_bytes().to_vec();
        for (start, length, text) in damage {
            bytes.splice(start.min(bytes.len())..(start + length).min(bytes.len()), text.bytes());
        }
        let check = |manifests| check(&manifests, &rules(), &rules().defaults).map(drop);
        let clusters = read(&[source(bytes)]).and_then(|documents| gather(documents, |_| None));
        if let Err(problems) = clusters.and_then(|all| all.into_iter().try_for_each(check)) {
            let explained = |p: &Problem| p.place.is_some() && !p.message.contains("incomplete");
            prop_assert!(problems.0.iter().all(explained), "{}", problems);
        }
    }
}

#[test]
fn text_that_other_readers_would_take_for_something_else_is_quoted() {
    for text in [
        "yes",
        "Off",
        "1_000",
        "0644",
        "0x1F",
        "1:30",
        "1.30",
        "2024-01-02",
        ".inf",
        "",
    ] {
        let yaml = manifests(&with(&format!("a: {}", json!(text))))
            .cluster
            .to_yaml();
        assert!(yaml.contains(&format!("a: \"{text}\"\n")), "{yaml}");
    }
}
