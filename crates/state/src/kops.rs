//! The manifests of a cluster that kOps keeps in the same store. They are only ever read.

use kedger_spec::Source;

use crate::layout::KOPS_CONFIG;
use crate::{Result, Store};

const GROUPS: &str = "instancegroup";
const SSH_KEYS: &str = "pki/ssh/public/admin";

/// The files that describe one of kOps' clusters. None of them is a key or a secret.
#[derive(Debug)]
pub struct KopsCluster {
    /// The cluster's, and then its groups'.
    pub manifests: Vec<Source>,
    pub ssh_public_keys: Vec<Source>,
}

impl Store {
    /// The names of kOps' clusters, sorted.
    pub async fn kops_clusters(&self) -> Result<Vec<String>> {
        let mut clusters = Vec::new();
        for name in self.backend.list(None).await? {
            let files = self.backend.list(Some(&name)).await?;
            clusters.extend(files.iter().any(|file| file == KOPS_CONFIG).then_some(name));
        }
        clusters.sort();
        Ok(clusters)
    }

    /// kOps' cluster of that name, if it has one.
    pub async fn kops_cluster(&self, name: &str) -> Result<Option<KopsCluster>> {
        let name = self.cluster(name)?.name;
        let Some(cluster) = self.source(&name, KOPS_CONFIG).await? else {
            return Ok(None);
        };
        let groups = self.sources(&format!("{name}/{GROUPS}")).await?;
        Ok(Some(KopsCluster {
            manifests: [vec![cluster], groups].concat(),
            ssh_public_keys: self.sources(&format!("{name}/{SSH_KEYS}")).await?,
        }))
    }

    async fn sources(&self, folder: &str) -> Result<Vec<Source>> {
        let mut files = self.backend.list(Some(folder)).await?;
        files.sort();
        let mut sources = Vec::new();
        for file in files {
            sources.extend(self.source(folder, &file).await?);
        }
        Ok(sources)
    }

    async fn source(&self, folder: &str, file: &str) -> Result<Option<Source>> {
        let name = format!("{}/{folder}/{file}", self.to_string().trim_end_matches('/'));
        let bytes = self.backend.get(folder, file).await?;
        Ok(bytes.map(|bytes| Source { name, bytes }))
    }
}
