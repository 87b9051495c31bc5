use kedger_spec::*;
use serde_json::{Value, json};

use crate::{CLUSTER, assert_problems, checked, edited, manifests, source, with};

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let clean = read(&[source(CLUSTER)]).unwrap();
    let windows = format!("\u{feff}{}", CLUSTER.replace('\n', "\r\n"));
    let values: Vec<&Value> = clean.iter().map(Document::value).collect();
    let variants: [Vec<u8>; 8] = [
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        CLUSTER.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!(
            "# top\n---\n---\n{}---\n# end\n",
            CLUSTER.replace('\n', " # note\n")
        )
        .into(),
        CLUSTER.replace("---\n", "---\n\u{feff}").into(),
        serde_json::to_vec(&values).unwrap(),
        serde_json::to_string_pretty(&values)
            .unwrap()
            .replace("  ", "\t")
            .into(),
    ];
    for bytes in variants {
        assert_eq!(read(&[source(bytes)]).unwrap(), clean);
    }
}

#[test]
fn quoted_numbers_and_other_letter_case_give_the_same_spec() {
    let sloppy = CLUSTER
        .replace("Size: 3", "Size: \"3\"")
        .replace("Master", "controlplane");
    assert_eq!(
        checked(&sloppy).unwrap().spec,
        checked(CLUSTER).unwrap().spec
    );
}

#[test]
fn own_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let text = with("a: &a {x: 1, z: 1}\n  b: &b {x: 2, w: 2}\n  c: {z: 3, <<: [*a, *b]}");
    let cluster = manifests(&text).cluster;
    assert_eq!(
        cluster.value()["spec"]["c"],
        json!({"x": 1, "w": 2, "z": 3})
    );
    assert_eq!(cluster.place("spec.c.w").unwrap().to_string(), "c.yaml:7");
}

#[test]
fn numbers_never_lose_digits() {
    let cluster = manifests(&with("a: [1.30, 007, 1e3, 1.5, 12, !!str 12]")).cluster;
    assert_eq!(
        cluster.value()["spec"]["a"],
        json!(["1.30", "007", "1e3", 1.5, 12, "12"])
    );
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line() {
    for (text, problem) in [
        (
            edited("  name: demo", "\tname: demo"),
            "c.yaml:4: invalid YAML: a tab",
        ),
        (
            with("cloudProvider: x"),
            "c.yaml:7: the key \"cloudProvider\" is repeated from line 6",
        ),
        (with("a: *nowhere"), "c.yaml:6: invalid YAML"),
        (with("a: &a [*a]"), "c.yaml:6: "),
        (with("<<: 3"), "c.yaml:6: only mappings can be merged"),
        (with("a: {{ .value }}"), "c.yaml:6: a key is not plain text"),
        (
            edited("kind: Cluster", "kind: cluster"),
            "c.yaml:2: kind: \"cluster\" is not supported",
        ),
        (
            edited("v1alpha2", "v1alpha3"),
            "c.yaml:1: apiVersion: \"kops.k8s.io/v1alpha3\" is not",
        ),
        (
            edited("name: demo.test", "x: y"),
            "c.yaml:3: metadata.name: this Cluster needs a name",
        ),
        ("# nothing\n".into(), "c.yaml:1: the file has no manifest"),
    ] {
        assert_problems(&read(&[source(text)]).unwrap_err().0, &[problem]);
    }
}

#[test]
fn problems_of_all_files_come_at_once() {
    let latin1 = Source {
        name: "d.yaml".into(),
        bytes: b"a: b\n# caf\xe9\n".to_vec(),
    };
    let problems = read(&[source(with("a: 1\n  a: 2\n  a: 3")), latin1]).unwrap_err();
    assert_problems(
        &problems.0,
        &["c.yaml:7: ", "c.yaml:8: ", "d.yaml:2: this is not UTF-8"],
    );
}

#[test]
fn values_are_not_repeated_in_errors() {
    for text in [
        with("password: !hunter2"),
        with("password: *hunter2"),
        with("password: \"hunter2"),
        with("password: hunter2: x"),
        "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n".into(),
    ] {
        let source = source(text);
        let problems = read(std::slice::from_ref(&source)).unwrap_err();
        assert!(
            !format!("{problems:?} {source:?}").contains("hunter2"),
            "{problems}"
        );
    }
    assert!(!format!("{:?}", manifests(&with("password: hunter2"))).contains("hunter2"));
}

#[test]
fn limits_stop_what_would_exhaust_memory() {
    let chain = |width: usize, length: usize| {
        let link = |i: usize| {
            format!(
                "a{}: &a{} [{}]\n",
                i + 1,
                i + 1,
                format!("*a{i},").repeat(width)
            )
        };
        format!("a0: &a0 x\n{}", (0..length).map(link).collect::<String>())
    };
    for (text, cause) in [
        (chain(9, 30), "more than 100000 values"),
        (chain(1, 5000), "nested more than 64 deep"),
        ("- ".repeat(100_000), "nested more than 64 deep"),
        ("[".repeat(100_000), "limit"),
        (
            format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a,".repeat(1000)),
            "more than 4 MiB",
        ),
        ("#".repeat(MAX_FILE_BYTES + 1), "larger than 4 MiB"),
    ] {
        let problems = read(&[source(text)]).unwrap_err().to_string();
        assert!(problems.contains(cause), "{cause}: {problems}");
    }
}

#[test]
fn the_creation_time_is_set_once_and_the_config_base_always() {
    let mut cluster = manifests(CLUSTER).cluster;
    for text in ["first", "second"] {
        cluster.set_creation_timestamp(text);
        cluster.set_config_base(text);
    }
    assert_eq!(cluster.value()["metadata"]["creationTimestamp"], "first");
    assert_eq!(cluster.value()["spec"]["configBase"], "second");
}

#[test]
fn what_a_paste_from_a_web_page_brings_along_is_named() {
    for (text, cause) in [
        (format!("```yaml\n{}```\n", crate::CLUSTER), "Markdown"),
        (crate::edited("kind: ", "kind:\u{a0}"), "no-break spaces"),
    ] {
        let problems = read(&[source(text)]).unwrap_err().to_string();
        assert!(problems.contains(cause), "{problems}");
    }
}
