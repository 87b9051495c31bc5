//! kOps `v1alpha2` manifests: read, default, check, write.
//!
//! Files go through [`read`] and [`gather`], flags through [`new_cluster`]. Both end in
//! [`Manifests`], which keep all that the operator wrote and where it came from. [`check`] turns
//! those into the [`Spec`] that the rest of kedger works from, or into every problem at once.
//!
//! This crate does no I/O and knows no cloud: each cloud describes itself in [`CloudRules`].

mod addon_settings;
mod addons;
mod amend;
mod assign;
mod autoscaler;
mod check;
mod components;
mod create;
mod customization;
mod default_types;
mod defaulted;
mod diff;
mod distro;
mod document;
mod duration;
pub mod fields;
mod firewall;
mod include;
mod maintenance;
mod manifests;
mod names;
mod objects;
mod path;
mod problem;
mod read;
mod rules;
mod spec;
mod ssh_key;
mod starter;
mod taints;
mod verbatim;
mod volumes;
mod yaml;

pub use addon_settings::{AddonSettings, CloudController, NodeLocalDns, OptionalAddon};
pub use addons::{AddonOverride, ManifestSource, UserChart, UserManifest};
pub use amend::NewGroup;
pub use autoscaler::{AUTOSCALER, Autoscaler, Priorities, is_own_to_set};
pub use check::{
    CONFINES_POOLS, Checked, Field, Inspection, check, check_partial, check_stored, config_keys,
    inspect, overlap, own_config_key,
};
pub use components::{Components, DnsPods, FlagValue, Flags};
pub use create::{Assignment, Builder, Options, new_cluster};
pub use customization::{
    Customization, EgressProxy, FileAsset, Hook, HookAction, Runtime, UserDataPart,
};
pub use diff::{FieldChange, diff};
pub use distro::{Config, Distro, DistroConfig, GroupDistroConfig};
pub use document::{Document, Kind, to_yaml};
pub use duration::parse_duration;
pub use firewall::{Direction, FirewallRule, IpProtocol};
pub use maintenance::{Amount, Backups, Limits, Oidc, RollingUpdate, UpdatePolicy};
pub use manifests::{Manifests, cluster_names, gather, replace};
pub use names::{check_cluster_name, check_label, cloud_name as check_cloud_name, is_label_word};
pub use objects::{parse_yaml, write_yaml};
pub use problem::{Place, Problem, Problems, nearest, quoted};
pub use read::{MAX_FILE_BYTES, Source, read};
pub use rules::{CloudRules, Defaults};
pub use spec::{
    Api, Effect, Egress, EtcdCluster, EtcdMember, Exposure, Group, Networking, ProgramVersions,
    Role, Spec, Subnet, SubnetKind, Taint,
};
pub use starter::{Starter, starter};
pub use verbatim::Verbatim;
pub use volumes::{DataVolume, VolumeMount};
