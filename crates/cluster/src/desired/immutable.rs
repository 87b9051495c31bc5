//! Refuses changes to the fields that are immutable once a cluster is built.

use kedger_engine::Failure;
use kedger_plan::state::{ClusterRecord, Lifecycle, MachineRecord};
use kedger_release::{ETCD_BEFORE_3_6, intermediate_release};
use kedger_spec::{DataVolume, Distro, Document, Role, Spec};
use semver::Version;
use serde_json::json;

use crate::Error;
use crate::cluster::Cluster;
use crate::desired::settings::{changed, cluster_settings};

const PUT_BACK: &str = "put it back, or make a new cluster";
const IN_STEPS: &str = "add another control plane, update the cluster, and then delete this one";

/// A failure, and the path in the cluster's manifest that it is about.
type Refusal<'a> = (&'a str, Failure);

/// Refuses each change to an immutable field, at its line in `manifest`.
pub(crate) fn refuse_impossible(
    cluster: &Cluster,
    record: &ClusterRecord,
    manifest: Option<&Document>,
) -> Result<(), Error> {
    let (spec, now) = (&cluster.spec, cluster_settings(cluster));
    let gone = record.built_with.keys().map(String::as_str);
    let gone = gone.filter(|path| path.starts_with("spec.subnets") && !now.contains_key(*path));
    let mut refusals: Vec<_> = changed(&record.built_with, &now)
        .chain(gone)
        .map(|path| fixed(path, record))
        .collect();
    refusals.extend(groups(spec, record).map(|failure| ("spec.etcdClusters", failure)));
    // The version of another distribution would only repeat that refusal.
    if refusals
        .iter()
        .all(|(path, _)| *path != "spec.distribution")
    {
        let refusal = version(&spec.kubernetes_version, record);
        refusals.extend(refusal.map(|failure| ("spec.kubernetesVersion", failure)));
    }
    let placed = refusals.into_iter().map(|(path, mut failure)| {
        if let Some(place) = manifest
            .filter(|_| path.starts_with("spec."))
            .and_then(|manifest| manifest.place(path))
        {
            failure.message = format!("{place}: {}", failure.message);
        }
        failure.with_code("immutable").about(path)
    });
    match placed.collect::<Vec<_>>() {
        none if none.is_empty() => Ok(()),
        failures => Err(Error::Failed(failures)),
    }
}

fn fixed<'a>(path: &'a str, record: &ClusterRecord) -> Refusal<'a> {
    let help = match path {
        // Ranges that the manifest leaves out follow from the number of subnets.
        _ if path.starts_with("spec.subnets") => {
            "put it back, writing out any cidr that it had, or make a new cluster"
        }
        _ if path.starts_with("spec.") => PUT_BACK,
        _ => IN_STEPS,
    };
    let failure = Failure::permanent(format!("{path} cannot change once a cluster is built"));
    (
        path,
        failure.with("it was", &record.built_with[path]).help(help),
    )
}

/// The first forbidden change to the groups that have machines, or to their etcd members.
fn groups(spec: &Spec, record: &ClusterRecord) -> Option<Failure> {
    let is_made = |name: &str| {
        let mut machines = record.machines.values();
        machines.any(|entry| {
            entry.group == name && (entry.endpoints.is_some() || entry.address.is_some())
        })
    };
    let made: Vec<_> = record
        .groups
        .values()
        .filter(|had| is_made(&had.group.name))
        .collect();
    for had in &made {
        let (name, role) = (&had.group.name, had.group.role);
        if spec.group(name).is_some_and(|group| group.role != role) {
            let failure = Failure::permanent(format!(
                "the role of {name} cannot change while it has machines"
            ));
            return Some(
                failure
                    .with("it was", role)
                    .help("create another group, and delete this one"),
            );
        }
        let now = spec
            .group(name)
            .into_iter()
            .flat_map(|group| &group.volumes);
        for (new, old) in now.filter_map(|new| {
            Some((
                new,
                had.group.volumes.iter().find(|it| it.name == new.name)?,
            ))
        }) {
            if let Some(change) = impossible_change(old, new) {
                let message = format!(
                    "spec.volumes of {name}: the volume {} cannot {change}",
                    old.name
                );
                let help =
                    "put it back, or add a volume with another device and copy the data there";
                return Some(Failure::permanent(message).help(help));
            }
        }
        let mut own = record
            .machines
            .values()
            .filter(|entry| entry.group == *name);
        let api = record.api.as_ref().map(|api| api.internal.ip());
        if spec.group(name).is_none()
            && own.any(|entry| api.is_some() && entry.address.map(Into::into) == api)
        {
            let failure = Failure::permanent(format!(
                "{name} cannot be deleted: without a load balancer, machines reach the API at its address"
            ));
            return Some(
                failure.help(
                    "delete another control plane; `kedger delete instance` replaces this one",
                ),
            );
        }
        for (etcd, old) in spec
            .etcd
            .iter()
            .filter_map(|etcd| Some((etcd, had.members.get(&etcd.name)?)))
        {
            let mut members = etcd.members.iter();
            if members.any(|new| (new.name == old.name || new.group == old.group) && new != old) {
                let message = format!(
                    "the member {} of etcd {} cannot change its name, its group or its volume",
                    old.name, etcd.name
                );
                return Some(
                    Failure::permanent(message)
                        .with("it was", json!(old))
                        .help(IN_STEPS),
                );
            }
        }
    }
    let planes: Vec<_> = made
        .iter()
        .filter(|had| had.group.role == Role::ControlPlane)
        .collect();
    let kept = planes
        .iter()
        .filter(|had| spec.group(&had.group.name).is_some())
        .count();
    if !planes.is_empty() && kept == 0 {
        return Some(
            Failure::permanent("that would remove every control plane that has the cluster's data")
                .help(IN_STEPS),
        );
    }
    let wanted = spec
        .groups
        .iter()
        .filter(|group| group.role == Role::ControlPlane)
        .count();
    let is_founding = !record.founded && record.machines.values().any(MachineRecord::has_secrets);
    let founders = record
        .groups
        .values()
        .filter(|had| had.group.role == Role::ControlPlane);
    let are_same = founders.clone().count() == wanted
        && founders
            .into_iter()
            .all(|had| spec.group(&had.group.name).is_some());
    (is_founding && !are_same).then(|| {
        Failure::permanent(
            "control planes cannot come or go before the first ones have found each other",
        )
        .help("finish building the cluster with `kedger update cluster --yes`, or delete it")
    })
}

fn impossible_change(old: &DataVolume, new: &DataVolume) -> Option<String> {
    let filesystems = old.mount.as_ref().zip(new.mount.as_ref());
    if new.size_gb < old.size_gb {
        Some(format!(
            "shrink, from {} GB to {} GB",
            old.size_gb, new.size_gb
        ))
    } else if new.volume_type != old.volume_type {
        Some("change its type".to_owned())
    } else {
        let differs = filesystems.is_some_and(|(old, new)| old.filesystem != new.filesystem);
        differs.then(|| "change its filesystem".to_owned())
    }
}

/// An upgrade can be rolled back as long as some control plane has not been upgraded.
fn version(wanted: &Version, record: &ClusterRecord) -> Option<Failure> {
    // A control plane that was restarting may have finished its upgrade by itself.
    let planes = record
        .machines
        .values()
        .filter(|entry| entry.is_set_up() && record.role(entry) == Some(Role::ControlPlane));
    let planes = planes
        .filter(|entry| entry.lifecycle != Lifecycle::Restarting)
        .filter_map(|entry| entry.kubernetes.as_ref());
    let planes = planes.chain(record.version()).min()?;
    let oldest = record.oldest_version()?;
    if Distro::of(wanted) != Distro::of(oldest) {
        let message =
            format!("the distribution cannot change, from that of {oldest} to that of {wanted}");
        return Some(Failure::permanent(message).help(PUT_BACK));
    }
    if wanted < planes {
        let failure = Failure::permanent(format!(
            "Kubernetes cannot be downgraded, from {planes} to {wanted}"
        ));
        return Some(failure.help("keep the version, or make a new cluster"));
    }
    if wanted.minor > oldest.minor + 1 {
        let failure = Failure::permanent(format!(
            "an upgrade cannot skip a minor version, from {oldest} to {wanted}"
        ));
        return Some(failure.help(format!("upgrade to 1.{} first", oldest.minor + 1)));
    }
    // Once the upgrade has begun, the only fix is to finish it.
    let first =
        intermediate_release(planes, wanted).filter(|_| record.version() != Some(wanted))?;
    let failure = Failure::permanent(format!(
        "{planes} has an etcd before {ETCD_BEFORE_3_6}, so with the etcd 3.6 of {wanted} members that were removed could come back and cost the quorum"
    ));
    Some(failure.help(format!("upgrade to v{first} first")))
}

#[cfg(test)]
mod tests {
    use kedger_spec::{CloudRules, Networking, Source};

    use super::*;

    const CLUSTER: &str = "
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: a.test}
spec:
  cloudProvider: any
  networkCIDR: 10.0.0.0/16
  etcdClusters: [{name: main, etcdMembers: [{name: a, instanceGroup: cp}]}]
  subnets: [SUBNETS]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: cp, labels: {kops.k8s.io/cluster: a.test}}
spec: {role: Master, subnets: [b], image: any, machineType: any}
";

    fn rules() -> CloudRules {
        CloudRules {
            networking: vec![Networking::Cilium],
            separate_subnets: true,
            ..CloudRules::basic("any")
        }
    }

    fn spec(subnets: &str) -> Cluster {
        let source = Source {
            name: "c.yaml".into(),
            bytes: CLUSTER.replace("SUBNETS", subnets).into(),
        };
        let clusters =
            kedger_spec::gather(kedger_spec::read(&[source]).unwrap(), |_| None).unwrap();
        let spec = kedger_spec::check(&clusters[0], &rules(), &rules().defaults)
            .unwrap()
            .spec;
        let keys = kedger_pki::Keys::generate(jiff::Timestamp::now()).unwrap();
        Cluster::new(
            spec,
            keys,
            &kedger_local::Local,
            &crate::Dependencies::new(&[]),
        )
    }

    #[test]
    fn an_upgrade_goes_one_minor_ahead_and_back_only_while_a_control_plane_has_not_had_it() {
        let cluster = spec("{name: b, type: Public}");
        let verdict = |planes: &[&str], wanted: &str| {
            let mut record = ClusterRecord::new("id".to_owned(), "any", rules().defaults);
            record.remember(&cluster.spec, cluster.keys.in_use());
            for (index, has) in planes.iter().enumerate() {
                let entry = kedger_plan::state::MachineRecord {
                    group: "cp".to_owned(),
                    lifecycle: Lifecycle::Running,
                    kubernetes: has.parse().ok(),
                    ..Default::default()
                };
                record.machines.insert(index.to_string(), entry);
            }
            version(&wanted.parse().unwrap(), &record).map(|failure| failure.message)
        };
        assert_eq!(verdict(&["1.33.4"], "1.34.3"), None);
        assert_eq!(verdict(&["1.33.4", "1.34.3"], "1.33.4"), None);
        assert_eq!(verdict(&["1.33.10+k3s1"], "1.34.3+k3s1"), None);
        for wanted in ["1.33.11+k3s1", "1.34.3+k3s1"] {
            let refusal = verdict(&["1.33.4+k3s1", "1.33.10+k3s1"], wanted);
            assert!(refusal.unwrap().contains("etcd before 3.5.26"));
        }
        assert!(verdict(&["1.33.4"], "1.35.0").unwrap().contains("skip"));
        assert!(
            verdict(&["1.33.4", "1.34.3"], "1.35.0")
                .unwrap()
                .contains("skip")
        );
        assert!(
            verdict(&["1.34.3"], "1.34.2")
                .unwrap()
                .contains("downgraded")
        );
    }

    #[test]
    fn a_new_subnet_cannot_move_those_of_a_built_cluster() {
        let mut record = ClusterRecord::new("id".to_owned(), "any", rules().defaults);
        record.built_with =
            cluster_settings(&spec("{name: b, type: Private}, {name: u, type: Utility}"));
        let moved =
            spec("{name: a, type: Private}, {name: b, type: Private}, {name: u, type: Utility}");
        let Err(Error::Failed(refusals)) = refuse_impossible(&moved, &record, None) else {
            panic!("the subnets moved");
        };
        assert!(refusals[0].to_string().contains("10.0.128.0/17"));
        let kept = spec(
            "{name: a, type: Private}, {name: b, type: Private, cidr: 10.0.128.0/17}, \
             {name: u, type: Utility, cidr: 10.0.0.0/20}",
        );
        assert!(refuse_impossible(&kept, &record, None).is_ok());
    }
}
