use std::sync::{Arc, Mutex};

use crate::minio::{Minio, SECRET};
use crate::proxy::{answer, proxy};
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
