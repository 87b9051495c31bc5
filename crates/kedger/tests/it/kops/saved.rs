//! Files as people save them, and files made to hurt.

use std::fs;
use std::process::Stdio;

use super::{KEY, NAME, with_cluster};
use crate::operator::{Operator, Ran};

fn utf16(text: &str) -> Vec<u8> {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn however_manifests_are_saved_the_same_machines_come_of_them() {
    let clean = with_cluster("--set spec.kubelet.maxPods=50");
    let text = fs::read_to_string(clean.path("cluster.yaml")).unwrap();
    let outcome = |operator: &Operator| {
        let groups = operator.kedger(&format!("get all {NAME}")).succeeds();
        let machines = operator
            .kedger(&format!("toolbox render {NAME} --out out"))
            .succeeds();
        let unit = operator.path(machines.lines().next().unwrap());
        let unit = fs::read_to_string(unit.join("etc/systemd/system/kubelet.service")).unwrap();
        (
            groups,
            unit.contains("--max-pods=50 ") || unit.contains("--max-pods=50\n"),
        )
    };
    let expected = outcome(&clean);
    assert!(expected.1);
    let documents: Vec<_> = text.split("---\n").collect();
    let reversed: Vec<_> = documents.iter().rev().copied().collect();
    let merged = text.replace(
        "    maxPods: 50",
        "    <<: &more {maxPods: '50'} # a comment",
    );
    let variants = [
        utf16(&text),
        format!("\u{feff}---\r\n---\r\n{}---", text.replace('\n', "\r\n")).into(),
        reversed.join("---\n").into(),
        merged
            .replace("role: Node", "role: nOde")
            .replace("Size: 1", "Size: \"1\"")
            .into(),
        clean.kedger("get all -o json").succeeds().into(),
    ];
    for variant in variants {
        let operator = Operator::new();
        operator.write("saved", variant);
        let input = Stdio::from(fs::File::open(operator.path("saved")).unwrap());
        Ran::of(operator.kedger_command("create --strict -f -").stdin(input)).succeeds();
        assert_eq!(outcome(&operator), expected);
    }
    let operator = Operator::new();
    for (index, document) in reversed.iter().enumerate() {
        operator.write(&format!("folder/{index}.yml"), document);
    }
    operator.kedger("create -f folder").succeeds();
    assert_eq!(outcome(&operator), expected);
}

#[test]
fn a_key_and_a_kubeconfig_from_powershell_are_read() {
    let mut operator = with_cluster("");
    operator.variables.clear();
    let context =
        format!("current-context: c\ncontexts:\n- name: c\n  context: {{cluster: {NAME}}}\n");
    operator.write(".kube/config", utf16(&context));
    operator.write(
        "a.pub",
        utf16(&format!("\n  {}\t\n\n", KEY.replace(' ', "  "))),
    );
    operator.kedger("create sshpublickey -i a.pub").succeeds();
    assert_eq!(
        operator.kedger("get ssh -o json").json()[0]["publicKey"],
        KEY
    );
}

#[test]
fn past_a_limit_the_refusal_needs_little_memory() {
    let operator = with_cluster("");
    let text = fs::read_to_string(operator.path("cluster.yaml")).unwrap();
    let doubling = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    operator.write(
        "aliases",
        "a0: &a0 x\n".to_owned() + &doubling.collect::<String>(),
    );
    operator.write("nested", "[".repeat(1 << 20));
    operator.write("machines", text.replace("Size: 1\n", "Size: 4000000000\n"));
    let huge = fs::File::create(operator.path("huge")).unwrap();
    huge.set_len(1 << 40).unwrap();
    for (file, words) in [
        ("aliases", "more than 100000 values"),
        ("nested", "nested"),
        ("machines", "0 to 5000"),
        ("huge", "larger than 4 MiB"),
    ] {
        let script = format!("ulimit -d 65536; exec kedger replace -f {file}");
        Ran::of(operator.command("sh").args(["-c", &script])).fails_saying(&[file, words]);
    }
}
