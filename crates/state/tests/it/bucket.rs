use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use kedger_state::{Change, Notice};

use crate::minio::{Minio, SECRET};
use crate::proxy::{answer, demanding_headers, in_another_region, proxy};
use crate::{NAME, check, create, fails_saying, open, store};

#[tokio::test]
async fn a_cluster_is_stored_listed_and_removed_without_a_trace() {
    let Some(minio) = Minio::shared() else { return };
    let address = minio.store("state");
    create(&open(&address, &minio.variables())).await;
    assert_eq!(
        minio.names(&address),
        ["format", "keys.record.json", "manifests.yaml"]
    );
    let store = store(&address.replace("s3:", "hos:"), &minio.variables());
    assert_eq!(store.clusters().await.unwrap(), [NAME]);
    let cluster = store.cluster(NAME).unwrap();
    check(&cluster).await.unwrap();
    assert!(!store.cluster("demo.k8s").unwrap().exists().await.unwrap());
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
async fn a_newer_format_and_a_cluster_of_kops_are_refused() {
    let Some(minio) = Minio::shared() else { return };
    for (file, words) in [("format", "in format 2"), ("config", "a cluster of kOps")] {
        let cluster = open(&minio.store("state"), &minio.variables());
        minio.put(&format!("{}/{file}", cluster.address()), "2\n");
        fails_saying(cluster.manifests().await, words);
        fails_saying(cluster.lock("create").await, words);
        assert_eq!(minio.names(&cluster.address()), [file]);
    }
}

#[tokio::test]
async fn a_missing_bucket_and_wrong_credentials_are_named() {
    let Some(minio) = Minio::shared() else { return };
    let missing = open("s3://missing", &minio.variables());
    fails_saying(
        missing.manifests().await,
        "the bucket missing does not exist",
    );
    fails_saying(
        missing.lock("create").await,
        "the bucket missing does not exist",
    );
    for (variable, words) in [
        ("S3_ACCESS_KEY_ID", "does not know the access key"),
        (
            "S3_SECRET_ACCESS_KEY",
            "the secret key from S3_ACCESS_KEY_ID and",
        ),
    ] {
        let variables = [minio.variables(), vec![(variable, "hunter2".into())]].concat();
        let error = fails_saying(open("s3://state", &variables).exists().await, words);
        assert!(!error.contains("hunter2") && !error.contains(SECRET));
    }
}

#[tokio::test]
async fn a_failing_store_is_tried_four_times_and_its_words_are_not_repeated() {
    let Some(minio) = Minio::shared() else { return };
    let tries = Arc::new(Mutex::new(0));
    let counted = Arc::clone(&tries);
    let variables = proxy(minio, move |_| {
        *counted.lock().unwrap() += 1;
        answer(503, "<Code>SlowDown</Code><Message>hunter2</Message>")
    });
    let outcome = open("s3://open", &variables).exists().await;
    assert!(!fails_saying(outcome, "keeps failing (503 SlowDown)").contains("hunter2"));
    assert_eq!(*tries.lock().unwrap(), 4);
}

#[tokio::test]
async fn requests_follow_the_buckets_region_and_ask_for_no_newer_feature() {
    let Some(minio) = Minio::shared() else { return };
    let variables = proxy(minio, |request| {
        let mut extras = request
            .headers
            .keys()
            .filter(|name| name.starts_with("x-amz-"));
        assert!(extras.all(|name| ["x-amz-date", "x-amz-content-sha256"].contains(&&**name)));
        assert!(!request.line.starts_with("POST"));
        match request.headers["authorization"].contains("/eu-north-1/") {
            true => request.forward(),
            false => answer(400, "<Region>eu-north-1</Region>"),
        }
    });
    let cluster = open(&minio.store("open"), &variables);
    create(&cluster).await;
    cluster
        .lock("delete")
        .await
        .unwrap()
        .remove()
        .await
        .unwrap();
}

#[tokio::test]
async fn a_web_identity_is_exchanged_for_a_session_that_reads_but_cannot_lock() {
    let Some(minio) = Minio::shared() else { return };
    let address = minio.store("state");
    create(&open(&address, &minio.variables())).await;
    let [(_, id), (_, secret), (_, token), endpoint] = minio.read_only().try_into().unwrap();
    let sts = proxy(minio, move |request| {
        if !request.line.contains("WebIdentityToken=right") {
            return answer(400, "<Code>InvalidIdentityToken</Code>");
        }
        let session = format!(
            "<R><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>{id}</AccessKeyId>\
             <SecretAccessKey>{secret}</SecretAccessKey><SessionToken>{token}</SessionToken>\
             <Expiration>2999-01-01T00:00:00Z</Expiration>\
             </Credentials></AssumeRoleWithWebIdentityResult></R>"
        );
        answer(200, &session)
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let variables = [
        endpoint,
        ("AWS_ENDPOINT_URL_STS", sts[0].1.clone()),
        ("AWS_ROLE_ARN", "reader".into()),
        (
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            file.path().display().to_string(),
        ),
    ];
    std::fs::write(&file, "hunter2").unwrap();
    let outcome = open(&address, &variables).exists().await;
    assert!(!fails_saying(outcome, "is wrong or has expired").contains("hunter2"));
    std::fs::write(&file, "right").unwrap();
    let cluster = open(&address, &variables);
    check(&cluster).await.unwrap();
    fails_saying(cluster.lock("update").await, "denied access");
}

#[tokio::test]
async fn a_blob_store_follows_the_region_from_its_first_request_and_sends_what_a_bucket_demands() {
    let Some(minio) = Minio::shared() else { return };
    let mut demanding = proxy(minio, demanding_headers);
    let refused = open(&minio.store("open"), &demanding).lock("create").await;
    assert!(
        refused
            .unwrap_err()
            .help()
            .unwrap()
            .contains("KEDGER_S3_SERVER_SIDE_ENCRYPTION")
    );
    demanding.push(("KEDGER_S3_SERVER_SIDE_ENCRYPTION", "AES256".into()));
    let folder = tempfile::tempdir().unwrap();
    let (sent, received) = (folder.path().join("sent"), folder.path().join("received"));
    // Two parts.
    let content = vec![7; (8 << 20) + 1];
    std::fs::write(&sent, &content).unwrap();
    for (variables, bucket) in [
        (proxy(minio, in_another_region), "open"),
        (demanding, "open"),
        (minio.variables(), "state"),
    ] {
        let address = minio.store(bucket);
        let blob_store = || {
            store(&address, &variables)
                .blob_store(&address, "test")
                .unwrap()
        };
        blob_store().write("small", b"text".into()).await.unwrap();
        assert_eq!(blob_store().read("small").await.unwrap().unwrap(), b"text");
        blob_store().delete("small").await.unwrap();
        blob_store().upload("large", &sent).await.unwrap();
        assert!(blob_store().download("large", &received).await.unwrap());
        assert!(std::fs::read(&received).unwrap() == content);
    }
}

#[tokio::test]
async fn a_throttled_write_is_tried_more_than_four_times() {
    let Some(minio) = Minio::shared() else { return };
    let tries = AtomicUsize::new(0);
    let variables = proxy(minio, move |request| {
        match request.is_change() && tries.fetch_add(1, Ordering::SeqCst) < 4 {
            true => answer(429, "<Code>TooManyRequests</Code>"),
            false => request.forward(),
        }
    });
    let cluster = open(&minio.store("open"), &variables);
    create(&cluster).await;
    check(&cluster).await.unwrap();
}

#[tokio::test]
async fn old_versions_are_pointed_out_when_keys_are_encrypted_or_deleted() {
    let Some(minio) = Minio::shared() else { return };
    let passphrase = vec![("KEDGER_STATE_PASSPHRASE", "correct horse battery".into())];
    let variables = [minio.variables(), passphrase].concat();
    for (bucket, warnings) in [("state", 0), ("versioned", 2)] {
        let (address, heard) = (minio.store(bucket), Arc::new(AtomicUsize::new(0)));
        let cluster = || {
            let heard = Arc::clone(&heard);
            let store = store(&address, &variables).with_listener(move |notice| {
                if matches!(notice, Notice::Warning(text) if text.contains("keeps old versions")) {
                    heard.fetch_add(1, Ordering::SeqCst);
                }
            });
            store.cluster(NAME).unwrap()
        };
        create(&open(&address, &minio.variables())).await;
        cluster().change_encryption(&Change::Encrypt).await.unwrap();
        cluster()
            .lock("delete")
            .await
            .unwrap()
            .remove()
            .await
            .unwrap();
        assert_eq!(heard.load(Ordering::SeqCst), warnings);
        let blob_store = cluster().blob_store().unwrap();
        blob_store.write("file", Vec::new()).await.unwrap();
        assert_eq!(blob_store.is_versioned(), warnings > 0);
    }
}

#[tokio::test]
async fn a_new_plain_state_is_not_sent_over_plain_http() {
    let Some(minio) = Minio::shared() else { return };
    // This reaches MinIO on loopback, by an address that kedger does not take for loopback.
    let endpoint = format!("http://[::ffff:127.0.0.1]:{}", minio.address.port());
    let remote = [minio.variables(), vec![("S3_ENDPOINT", endpoint)]].concat();
    let address = minio.store("state");
    let locked = open(&address, &remote).lock("create").await.unwrap();
    fails_saying(
        locked.write("keys", "hunter2").await,
        "in plain text, over http://",
    );
    locked.release().await.unwrap();
    assert!(minio.names(&address).is_empty());
    for remedy in [
        ("KEDGER_STATE_PASSPHRASE", "correct horse battery".into()),
        ("AWS_ALLOW_HTTP", "true".into()),
    ] {
        create(&open(
            &minio.store("state"),
            &[remote.clone(), vec![remedy]].concat(),
        ))
        .await;
    }

    create(&open(&address, &minio.variables())).await;
    let heard = Arc::new(Mutex::new(Vec::new()));
    let ear = Arc::clone(&heard);
    let store = store(&address, &remote).with_listener(move |it| ear.lock().unwrap().push(it));
    create(&store.cluster(NAME).unwrap()).await;
    assert!(
        matches!(&heard.lock().unwrap()[..], [Notice::Warning(text)] if text.contains("http://"))
    );
}
