//! The commands for keypairs, and for operators' SSH keys.

use kedger_pki::SshKey;
use serde_json::Value;

use super::Stored;

/// A keyset's IDs, each with whether it is the primary.
fn keyset(stored: &Stored, arguments: &str) -> Vec<(String, bool)> {
    let rows = stored
        .kedger(&format!("get keypairs {arguments} -o json"))
        .json();
    let row = |row: &Value| {
        (
            row["id"].as_str().unwrap().to_owned(),
            row["isPrimary"] == true,
        )
    };
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_key_is_created_promoted_distrusted_and_trusted_again_in_its_own_keyset() {
    let stored = Stored::new();
    let (others, ids) = (keyset(&stored, "etcd-ca ssh"), || {
        keyset(&stored, "kubernetes-ca")
    });
    let old = ids().remove(0).0;
    let created = stored.kedger("create keypair kubernetes-ca").succeeds();
    let new = created.split_whitespace().last().unwrap().to_owned();
    assert_eq!(ids(), [(old.clone(), true), (new.clone(), false)]);

    stored.kedger("promote keypair kubernetes-ca").succeeds();
    let both = [(new.clone(), true), (old.clone(), false)];
    assert_eq!(ids(), both);
    stored.refuses(
        &format!("distrust keypair kubernetes-ca {new}"),
        &["primary"],
    );
    stored.refuses("promote keypair kubernetes-ca 1234", &["1234"]);

    stored.kedger("distrust keypair kubernetes-ca").succeeds();
    assert_eq!(ids(), both[..1]);
    assert_eq!(keyset(&stored, "kubernetes-ca --distrusted"), both);
    stored.refuses(
        &format!("promote keypair kubernetes-ca {old}"),
        &["distrusted"],
    );
    (stored.kedger(&format!("trust keypair kubernetes-ca {old}"))).succeeds();
    assert_eq!(ids(), both);
    assert_eq!(keyset(&stored, "etcd-ca ssh"), others);
}

#[test]
fn rotating_all_leaves_no_key_as_it_was_and_prints_no_secret() {
    let stored = Stored::new();
    let before = keyset(&stored, "");
    let steps = [
        "create keypair all",
        "promote keypair all",
        "distrust keypair all",
    ];
    for command in steps
        .into_iter()
        .chain(["get keypairs --distrusted -o yaml"])
    {
        let ran = stored.kedger(command);
        assert!(!format!("{ran:?}").contains("PRIVATE KEY"), "{command}");
        ran.succeeds();
    }
    let after = keyset(&stored, "");
    assert_eq!((before.len(), after.len()), (6, 6));
    assert!(
        after.iter().all(|key| key.1 && !before.contains(key)),
        "{after:?}"
    );

    let table = stored.kedger("get keypairs kubernetes-ca").succeeds();
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|row| row.split_whitespace().collect())
        .collect();
    assert_eq!(
        rows[0],
        ["NAME", "ID", "ISSUED", "EXPIRES", "PRIMARY", "HASPRIVATE"]
    );
    let expires: jiff::civil::Date = rows[1][3].parse().unwrap();
    assert!(expires > rows[1][2].parse().unwrap(), "{table}");
}

#[test]
fn ssh_keys_are_added_once_and_removed_singly_or_all() {
    let stored = Stored::new();
    let keys = ["a", "b"].map(|name| {
        let key = SshKey::generate().unwrap();
        stored.0.write(name, key.private.expose());
        stored.0.write(&format!("{name}.pub"), &key.public);
        key.public
    });
    let listed = || {
        let list = stored.kedger("get sshpublickeys -o json").succeeds();
        keys.each_ref().map(|key| list.matches(key).count())
    };
    for file in ["a.pub", "b.pub", "a.pub"] {
        (stored.kedger(&format!("create sshpublickey -i {file}"))).succeeds();
    }
    assert_eq!(listed(), [1, 1]);
    stored.refuses("create sshpublickey -i a", &["private"]);

    stored.kedger("delete sshpublickey -i a.pub").succeeds();
    assert_eq!(listed(), [0, 1]);
    stored.refuses("delete sshpublickey -i a.pub", &["no such SSH key"]);
    for line in [
        "delete sshpublickey --ssh-public-key=",
        "delete sshpublickey -i=",
    ] {
        stored.refuses(line, &["file's name is empty"]);
    }
    assert_eq!(listed(), [0, 1]);
    stored.kedger("delete sshpublickey").succeeds();
    assert_eq!(listed(), [0, 0]);
}
