//! Which key control planes get.

use kedger_backup::Uplink;
use kedger_engine::Failure;

use crate::minio::Minio;
use crate::{says, store};

type Variables = Vec<(&'static str, String)>;

async fn choose(variables: &Variables, stored: Option<&Uplink>) -> Result<Uplink, Failure> {
    let variables: Vec<_> = variables
        .iter()
        .map(|(name, value)| (*name, value.as_str()))
        .collect();
    let store = store("/nonexistent", &variables);
    Uplink::choose(&store, "s3://state/uplink", stored.cloned()).await?
}

fn with(mut variables: Variables, prefix: [&'static str; 2], key: &str) -> Variables {
    variables.extend(prefix.map(|name| (name, key.to_owned())));
    variables
}

const OWN: [&str; 2] = ["S3_ACCESS_KEY_ID", "S3_SECRET_ACCESS_KEY"];
const SEPARATE: [&str; 2] = [
    "KEDGER_BACKUP_ACCESS_KEY_ID",
    "KEDGER_BACKUP_SECRET_ACCESS_KEY",
];

#[tokio::test]
async fn an_operators_key_is_replaced_only_once_the_store_refuses_it() {
    let Some(minio) = Minio::shared() else { return };
    let (first, second) = (minio.variables(), with(minio.variables(), OWN, "unknown"));
    let working = choose(&first, None).await.unwrap();
    for colleague in [&second, &minio.read_only(), &Vec::new()] {
        assert_eq!(choose(colleague, Some(&working)).await.unwrap(), working);
    }
    let revoked = choose(&second, None).await.unwrap();
    assert_eq!(choose(&first, Some(&revoked)).await.unwrap(), working);
}

#[tokio::test]
async fn a_separate_key_is_replaced_only_by_another() {
    let Some(minio) = Minio::shared() else { return };
    let own = choose(&minio.variables(), None).await.unwrap();
    let separate = choose(&with(minio.variables(), SEPARATE, "one"), Some(&own))
        .await
        .unwrap();
    assert!(separate.is_separate && !own.is_separate);
    assert_eq!(
        choose(&minio.variables(), Some(&separate)).await.unwrap(),
        separate
    );
    let next = choose(&with(minio.variables(), SEPARATE, "two"), Some(&separate)).await;
    assert_ne!(next.unwrap(), separate);
}

#[tokio::test]
async fn temporary_credentials_are_not_handed_out() {
    let Some(minio) = Minio::shared() else { return };
    let refusal = choose(&minio.read_only(), None)
        .await
        .unwrap_err()
        .to_string();
    says(&refusal, "temporary");
    says(&refusal, SEPARATE[0]);
    let lasting = choose(&with(minio.read_only(), SEPARATE, "one"), None).await;
    assert!(lasting.unwrap().is_separate);
}
