//! Which key control planes get.

use kedger_backup::BackupCredentials;
use kedger_engine::Failure;

use crate::minio::Minio;
use crate::{says, store};

type Variables = Vec<(&'static str, String)>;

async fn choose(
    variables: &Variables,
    stored: Option<&BackupCredentials>,
) -> Result<BackupCredentials, Failure> {
    let variables: Vec<_> = variables
        .iter()
        .map(|(name, value)| (*name, value.as_str()))
        .collect();
    let store = store("/nonexistent", &variables);
    BackupCredentials::choose(&store, "s3://state/uplink", stored.cloned()).await?
}

fn with(mut variables: Variables, prefix: [&'static str; 2], key: &str) -> Variables {
    variables.extend(prefix.map(|name| (name, key.to_owned())));
    variables
}

const SEPARATE: [&str; 2] = [
    "KEDGER_BACKUP_ACCESS_KEY_ID",
    "KEDGER_BACKUP_SECRET_ACCESS_KEY",
];

#[tokio::test]
async fn an_operators_key_is_never_handed_out_and_one_that_was_is_dropped() {
    let Some(minio) = Minio::shared() else { return };
    let mut copied = choose(&with(minio.variables(), SEPARATE, "one"), None)
        .await
        .unwrap();
    copied.is_separate = false;
    for stored in [None, Some(&copied)] {
        let refusal = choose(&minio.variables(), stored).await.unwrap_err();
        says(&refusal.to_string(), SEPARATE[0]);
    }
}

#[tokio::test]
async fn a_named_key_is_replaced_only_by_another() {
    let Some(minio) = Minio::shared() else { return };
    let named = choose(&with(minio.read_only(), SEPARATE, "one"), None)
        .await
        .unwrap();
    for colleague in [minio.variables(), minio.read_only(), Vec::new()] {
        assert_eq!(choose(&colleague, Some(&named)).await.unwrap(), named);
    }
    let next = choose(&with(minio.variables(), SEPARATE, "two"), Some(&named)).await;
    assert_ne!(next.unwrap(), named);
}
