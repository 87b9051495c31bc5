#![allow(deprecated, reason = "most people's age keys are X25519")]

use kedger_state::{Change, Protection, Recipient};
use secrecy::ExposeSecret;
use tempfile::NamedTempFile;

use crate::minio::Minio;
use crate::proxy::{Request, failing_after, proxy};
use crate::{World, check, create, fails_saying, names, open};

const PASSPHRASE: &str = "KEDGER_STATE_PASSPHRASE";

pub struct Person {
    file: NamedTempFile,
    recipient: Recipient,
}

impl Person {
    pub fn new() -> Self {
        let key = age::x25519::Identity::generate();
        Self::with(
            key.to_string().expose_secret(),
            &key.to_public().to_string(),
        )
    }

    fn with(secret: &str, public: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("# public key: {public}\n{secret}\n")).unwrap();
        Self {
            file,
            recipient: public.parse().unwrap(),
        }
    }

    pub fn key(&self) -> Vec<(&'static str, String)> {
        vec![(
            "KEDGER_STATE_IDENTITY_FILE",
            self.file.path().display().to_string(),
        )]
    }

    fn alone(&self) -> Vec<Recipient> {
        vec![self.recipient.clone()]
    }
}

#[tokio::test]
async fn a_new_cluster_sends_nothing_plain_to_the_bucket() {
    let Some(minio) = Minio::shared() else { return };
    let (address, ann, bob) = (minio.store("open"), Person::new(), Person::new());
    let watched = proxy(minio, |request| {
        let is_format = request.line.contains("/format ");
        assert!(!request.is_change() || is_format || request.body.starts_with(b"-----BEGIN AGE"));
        request.forward()
    });
    let others = vec![("KEDGER_STATE_RECIPIENTS", bob.recipient.to_string())];
    create(&open(&address, &[watched, ann.key(), others].concat())).await;
    fails_saying(
        check(&open(&address, &minio.variables())).await,
        "no identity is given",
    );
    let cluster = open(&address, &[minio.variables(), bob.key()].concat());
    check(&cluster).await.unwrap();
    cluster
        .lock("delete")
        .await
        .unwrap()
        .remove()
        .await
        .unwrap();
    assert!(minio.names(&address).is_empty());
}

#[tokio::test]
async fn a_passphrase_is_set_changed_and_taken_off() {
    let world = World::with_cluster().await;
    let address = world.store.to_string();
    let with = |text: &str| open(&address, &[(PASSPHRASE, text.to_owned())]);
    fails_saying(
        world.cluster.change_encryption(&Change::Encrypt).await,
        "no key",
    );
    fails_saying(
        with("short").change_encryption(&Change::Encrypt).await,
        "fewer than 12",
    );
    with("the first passphrase")
        .change_encryption(&Change::Encrypt)
        .await
        .unwrap();
    fails_saying(check(&world.cluster).await, "no passphrase is given");
    // Without the key, nothing is written in plain text either.
    let write = world
        .cluster
        .lock("update")
        .await
        .unwrap()
        .write("keys", "x")
        .await;
    fails_saying(write, "no passphrase is given");

    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, "the second passphrase\n").unwrap();
    let both = [
        (PASSPHRASE, "the first passphrase".to_owned()),
        (
            "KEDGER_STATE_NEW_PASSPHRASE_FILE",
            file.path().display().to_string(),
        ),
    ];
    open(&address, &both)
        .change_encryption(&Change::UsePassphrase)
        .await
        .unwrap();
    fails_saying(
        check(&with("the first passphrase")).await,
        "the passphrase is wrong",
    );
    with("the second passphrase")
        .change_encryption(&Change::Decrypt)
        .await
        .unwrap();
    check(&world.cluster).await.unwrap();
    assert_eq!(
        names(world.folder()),
        ["format", "keys.record.json", "manifests.yaml"]
    );
}

#[tokio::test]
async fn a_removed_recipient_cannot_read_on_with_the_old_keyring() {
    let (world, ann, bob) = (World::new(), Person::new(), Person::new());
    let as_seen_by = |person: &Person| open(&world.store.to_string(), &person.key());
    let anns = as_seen_by(&ann);
    create(&anns).await;
    fails_saying(check(&as_seen_by(&bob)).await, "not among its recipients");
    anns.change_encryption(&Change::Add(bob.alone()))
        .await
        .unwrap();
    check(&as_seen_by(&bob)).await.unwrap();
    let old = std::fs::read_to_string(world.folder().join("keyring.age")).unwrap();

    as_seen_by(&bob)
        .change_encryption(&Change::Remove(ann.alone()))
        .await
        .unwrap();
    fails_saying(check(&anns).await, "not among its recipients");
    world.put("keyring.age", &old);
    fails_saying(
        check(&as_seen_by(&ann)).await,
        "no key in keyring.age decrypts it",
    );
}

#[tokio::test]
async fn a_change_that_could_lock_everyone_out_is_refused() {
    let (world, ann, bob) = (World::new(), Person::new(), Person::new());
    let cluster = open(&world.store.to_string(), &ann.key());
    create(&cluster).await;
    let change = async |change| cluster.change_encryption(&change).await;
    fails_saying(
        change(Change::Remove(ann.alone())).await,
        "the last recipient",
    );
    fails_saying(
        change(Change::Remove(bob.alone())).await,
        "is not a recipient",
    );
    fails_saying(change(Change::UsePassphrase).await, "no passphrase");
    change(Change::Add(bob.alone())).await.unwrap();
    fails_saying(change(Change::Remove(ann.alone())).await, "no key of yours");
    check(&open(&world.store.to_string(), &ann.key()))
        .await
        .unwrap();
}

#[tokio::test]
async fn post_quantum_keys_work_but_do_not_mix_with_others() {
    let (world, key) = (World::new(), age::pq::Identity::generate());
    let ann = Person::with(
        key.to_string().expose_secret(),
        &key.to_public().to_string(),
    );
    create(&open(&world.store.to_string(), &ann.key())).await;
    let cluster = open(&world.store.to_string(), &ann.key());
    let change = Change::Add(Person::new().alone());
    fails_saying(cluster.change_encryption(&change).await, "does not mix");
    check(&cluster).await.unwrap();
}

#[tokio::test]
async fn a_change_cut_off_at_any_write_loses_nothing_and_can_be_finished() {
    let Some(minio) = Minio::shared() else { return };
    let (ann, bob) = (Person::new(), Person::new());
    let private = proxy(minio, Request::forward);
    for writes in 0..4 {
        let address = minio.store("open");
        let by_ann = |variables| open(&address, &[variables, ann.key()].concat());
        create(&open(&address, &private)).await;
        for (change, readers) in [
            (
                Change::UseRecipients(bob.alone()),
                Some([ann.alone(), bob.alone()].concat()),
            ),
            (Change::Remove(bob.alone()), Some(ann.alone())),
            (Change::Decrypt, None),
        ] {
            let mut outcome = by_ann(failing_after(minio, writes))
                .change_encryption(&change)
                .await;
            assert!(outcome.is_err() || writes == 3);
            check(&by_ann(private.clone())).await.unwrap();
            if outcome.is_err() {
                outcome = by_ann(private.clone()).change_encryption(&change).await;
            }
            let cluster = by_ann(private.clone());
            let keys = minio.get(&format!("{}/keys.record.json", cluster.address()));
            assert_eq!(keys.unwrap().contains("hunter2"), readers.is_none());
            let expected = readers.map(|all| Protection::Recipients(all.into_iter().collect()));
            assert_eq!(outcome.unwrap(), expected);
            assert_eq!(cluster.protection().await.unwrap(), expected);
        }
    }
}
