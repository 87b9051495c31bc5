//! Validates manifests, and returns a [`Spec`] or every problem that they have.
//!
//! A field is applied by reading it through a [`Field`]. Those that nothing reads are left to
//! [`unapplied`], so none can be ignored silently.

mod addon_settings;
mod addons;
mod autoscaler;
mod chart_values;
mod cloud_labels;
mod cluster;
mod components;
mod config_keys;
mod customization;
mod distro_config;
mod dns_pods;
mod etcd;
mod extra_args;
mod field;
mod firewall;
mod flags;
mod groups;
mod inspect;
mod maintenance;
mod network;
mod packaged;
mod programs;
mod subnets;
mod unapplied;
mod version;
mod volumes;

use std::cell::RefCell;
use std::collections::BTreeSet;

pub(crate) use addons::derived_name;
pub use autoscaler::CONFINES_POOLS;
pub(crate) use config_keys::CRITICAL_KEYS;
pub use config_keys::{config_keys, own_config_key};
pub(crate) use etcd::MAX_MEMBERS;
pub use field::Field;
pub(crate) use field::choose;
use field::{Findings, Reader};
pub use inspect::{Inspection, inspect};
pub use network::overlap;
pub(crate) use version::chosen_distro;

use crate::{CloudRules, Defaults, MAX_FILE_BYTES, Manifests, Problem, Problems, Spec};
use crate::{check_cluster_name, names, to_yaml};

/// Manifests without errors.
#[derive(Clone, Debug)]
pub struct Checked {
    pub spec: Spec,
    /// Mostly about fields that are unknown or have no effect.
    pub warnings: Vec<Problem>,
}

/// Checks a whole cluster and fills in `defaults`, which are those stored at its creation.
pub fn check(
    manifests: &Manifests,
    rules: &CloudRules,
    defaults: &Defaults,
) -> Result<Checked, Problems> {
    check_whole(manifests, rules, defaults, false)
}

/// Like [`check`], but allows an even number of control planes, as occurs while they are being
/// scaled.
pub fn check_stored(
    manifests: &Manifests,
    rules: &CloudRules,
    defaults: &Defaults,
) -> Result<Checked, Problems> {
    check_whole(manifests, rules, defaults, true)
}

fn check_whole(
    manifests: &Manifests,
    rules: &CloudRules,
    defaults: &Defaults,
    may_be_even: bool,
) -> Result<Checked, Problems> {
    let cx = Context {
        rules,
        defaults,
        partial: false,
        may_be_even,
    };
    let (spec, warnings) = run(manifests, &cx)?;
    let spec = spec.ok_or_else(|| manifests.cluster.problem("spec", "is incomplete"))?;
    Ok(Checked { spec, warnings })
}

/// Like [`check`], for a cluster whose instance groups may not exist yet. Returns the warnings.
pub fn check_partial(
    manifests: &Manifests,
    rules: &CloudRules,
    defaults: &Defaults,
) -> Result<Vec<Problem>, Problems> {
    run(
        manifests,
        &Context {
            rules,
            defaults,
            partial: true,
            may_be_even: false,
        },
    )
    .map(|(_, warnings)| warnings)
}

struct Context<'c> {
    rules: &'c CloudRules,
    defaults: &'c Defaults,
    /// Whether groups may be missing.
    partial: bool,
    /// Whether an even number of etcd members is only warned about.
    may_be_even: bool,
}

fn run(manifests: &Manifests, cx: &Context) -> Result<(Option<Spec>, Vec<Problem>), Problems> {
    let findings = RefCell::<Findings>::default();
    let reader = |document| Reader::new(document, &findings);
    let cluster = reader(&manifests.cluster);
    let groups: Vec<Reader> = manifests.groups.iter().map(reader).collect();
    let keys: Vec<Reader> = manifests.ssh_keys.iter().map(reader).collect();
    let cluster = Field::root(&cluster);
    let groups: Vec<Field> = groups.iter().map(Field::root).collect();
    let keys: Vec<Field> = keys.iter().map(Field::root).collect();

    let spec = read_spec(&cluster, &groups, &keys, cx);
    if cx.rules.strict_labels {
        cloud_labels::warn_about_unfit(&cluster, &cx.rules.settings);
        for group in &groups {
            cloud_labels::warn_about_unfit(group, &cx.rules.group_settings);
        }
    }
    [&cluster]
        .into_iter()
        .chain(&groups)
        .chain(&keys)
        .for_each(|root| unapplied::review(root, cx));
    // The stored manifests must stay small enough to be read back.
    if to_yaml(&manifests.documents()).len() > MAX_FILE_BYTES {
        let message = format!("the manifests are larger than {} MiB", MAX_FILE_BYTES >> 20);
        cluster.get("spec").refuse(message);
    }

    let Findings {
        mut errors,
        mut warnings,
        slips,
    } = findings.take();
    // A misspelt field is often why another one is missing, so it is shown along with errors.
    if errors.is_empty() {
        warnings.extend(slips);
        warnings.extend(
            spec.iter()
                .flat_map(|spec| (cx.rules.warnings)(manifests, spec)),
        );
    } else {
        errors.extend(slips);
    }
    Problems(in_order(errors)).or((spec, in_order(warnings)))
}

/// Reads every part before giving up on any, so that all problems are found.
fn read_spec<'r, 'a>(
    root: &Field<'r, 'a>,
    groups: &[Field<'r, 'a>],
    keys: &[Field],
    cx: &Context,
) -> Option<Spec> {
    let name = root
        .at("metadata.name")
        .required()
        .text_that(check_cluster_name);
    let spec = root.get("spec").required();
    let cloud = cluster::cloud(&spec, cx);
    // The meaning of the other fields depends on the distribution.
    let distribution = version::distro(&spec)?;
    let version = version::read(&spec, distribution, cx);
    let networking = cluster::networking(&spec, distribution, cx);
    let program_versions = programs::read(&spec, distribution);
    let dns_domain = cluster::dns_domain(&spec, cx);
    let join_window = cluster::join_window(&spec, cx);
    let file_repository = cluster::file_repository(&spec);
    let api = cluster::api(&spec, cx);
    cluster::warn_about_dns(&spec, name.as_deref());
    let ssh_access = network::access(&spec.get("sshAccess"));
    let node_port_access = network::access(&spec.get("nodePortAccess"));
    let firewall_rules = firewall::read(&spec, cx);
    let kube_proxy = cluster::kube_proxy(&spec, networking);
    let metrics_server = spec.at("metricsServer.enabled").boolean();
    let (charts, manifests) = addons::read(&spec);
    let monitoring = addons::monitoring(&spec, &charts);
    let mut addon_overrides = addons::overrides(&spec);
    addon_settings::add_versions(&spec, &mut addon_overrides);
    let overridden = addon_overrides.get("metrics-server");
    let has_metrics = overridden.and_then(|it| it.enabled).or(metrics_server) == Some(true);
    let distro_config = distro_config::cluster(&spec, distribution, networking, has_metrics, cx);
    let ssh_public_keys = cluster::ssh_public_keys(keys);
    let settings = cluster::settings(&spec, &cx.rules.settings);
    let schedule_on_control_planes = spec.get("scheduleOnControlPlanes").boolean();
    let deletion_protection = spec.get("deletionProtection").boolean();
    let network_id = spec.get("networkID").text_that(names::cloud_name);
    let maintenance = maintenance::Maintenance::default().overridden(&spec, None);
    let (backups, oidc) = (maintenance::backups(&spec), maintenance::oidc(&spec));
    let ranges = network::Ranges::read(&spec, networking, cx);
    let surroundings = addon_settings::Surroundings {
        distribution,
        distro_config: &distro_config,
        version: version.as_ref().map(|(version, _)| version),
        kube_proxy,
        ranges: &ranges,
        charts: &charts,
        manifests: &manifests,
        overrides: &addon_overrides,
    };
    let addon_settings = addon_settings::read(&spec, &surroundings, cx);
    let subnets = subnets::read(&spec, &ranges, cx);
    let egress = subnets::egress(&spec, cx);
    let components = components::read(&spec, distribution, dns_domain.as_deref());
    dns_pods::check_addresses(&spec, dns_domain.as_deref(), ranges.services.cidr);
    let egress_proxy = customization::egress_proxy(&spec);
    let common = groups::Common {
        subnets: subnets.as_deref(),
        maintenance,
        layer: customization::Layer::of_cluster(&spec, distribution),
        distro: distribution,
    };
    let mut groups = groups::read(groups, &common, cx);
    components::check_files(&spec, &groups);
    let setting = autoscaler::Setting {
        distribution,
        version: version.as_ref().map(|(version, _)| version),
        networking,
        overrides: &addon_overrides,
    };
    let autoscaler = autoscaler::read(&spec, &mut groups, &setting, cx);
    let etcd = etcd::read(&spec, &groups, distribution, cx);
    groups::check_gateway(&spec, &groups, subnets.as_deref(), cx);
    let download_hosts = (egress_proxy.as_ref(), file_repository.as_deref());
    firewall::check_downloads(&spec, &firewall_rules, &groups, download_hosts);
    if networking == Some(crate::Networking::Canal) {
        distro_config::check_room_for_canal(&groups, &distro_config);
    }
    ranges.check_room(&groups);
    subnets::check_room(&spec, subnets.as_deref(), &groups, cx);
    let (kubernetes_version, channel) = version?;
    Some(Spec {
        name: name?,
        cloud: cloud?,
        distribution,
        kubernetes_version,
        channel,
        program_versions,
        distro_config,
        networking: networking?,
        network_cidr: ranges
            .network
            .cidr
            .or_else(|| Some(subnets::span(subnets.as_deref()?)))?,
        pod_cidr: ranges.pods.cidr?,
        service_cidr: ranges.services.cidr?,
        dns_domain: dns_domain?,
        subnets: subnets?,
        network_id,
        api,
        ssh_access,
        node_port_access,
        firewall_rules,
        egress,
        ssh_public_keys,
        etcd: etcd?,
        groups: groups
            .into_iter()
            .map(|draft| draft.group)
            .collect::<Option<_>>()?,
        kube_proxy,
        metrics_server: metrics_server.unwrap_or(false),
        monitoring,
        autoscaler,
        charts,
        manifests,
        addon_overrides,
        addon_settings,
        file_repository,
        join_window: join_window?,
        schedule_on_control_planes,
        deletion_protection: deletion_protection.unwrap_or(false),
        backups,
        oidc,
        components,
        egress_proxy,
        settings,
    })
}

/// Sorts by file and line, and removes duplicates, since one flag can set several fields.
pub(crate) fn in_order(mut problems: Vec<Problem>) -> Vec<Problem> {
    let mut seen = BTreeSet::new();
    problems.retain(|problem| seen.insert((problem.place.clone(), problem.message.clone())));
    problems.sort_by(|a, b| a.place.cmp(&b.place));
    problems
}
