//! Which files and images make up a node, and which charts go with it, for each supported
//! Kubernetes version.
//!
//! A [`Release`] names every download with its address and SHA-256 sum, and is recorded in a
//! cluster's state. This crate does no I/O: finding the sums that are not pinned here, and
//! fetching the files, is the job of `kedger-mirror`.

mod arch;
mod charts;
mod component;
mod etcd;
mod named;
mod official;
mod pins;
mod product;
mod release;
mod schedule;
mod sums;
mod tool;

pub use arch::Arch;
pub use charts::{UpstreamChart, autoscaler_version, chart_path, is_at_least};
pub use component::{Component, ImageRole};
pub use etcd::{ETCD_BEFORE_3_6, EtcdHazard, intermediate_release};
pub use named::NamedVersions;
pub use pins::{Pins, SUPPORTED_MINORS};
pub use product::{PRODUCT_MINORS, Product, upstream_version};
pub use release::{Download, Image, Origin, Release, url_path};
pub use schedule::end_of_life;
pub use sums::pinned_sum;
pub use tool::{AGE_VERSION, HELM_VERSION, Platform, Tool};

/// A version or an architecture for which there is no release.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The version is outside [`SUPPORTED_MINORS`].
    #[error(
        "Kubernetes {0} is not supported; choose a version from 1.{oldest} to 1.{newest}",
        oldest = SUPPORTED_MINORS.start(),
        newest = SUPPORTED_MINORS.end()
    )]
    UnsupportedVersion(semver::Version),
    /// The version of k3s or rke2 is outside [`PRODUCT_MINORS`].
    #[error(
        "{0} v{1} is not supported; choose a version from 1.{oldest} to 1.{newest}",
        oldest = PRODUCT_MINORS.start(),
        newest = PRODUCT_MINORS.end()
    )]
    UnsupportedProductVersion(Product, semver::Version),
    /// The version has a `+suffix` that is no [`Product`]'s.
    #[error(
        "Kubernetes {0} is not an official release; leave out the part from \"+\" on, or write it as in +k3s1 or +rke2r1"
    )]
    BuildSuffix(semver::Version),
    /// The text names no [`Product`].
    #[error("{0:?} has no channels; choose k3s or rke2")]
    UnknownProduct(String),
    /// The text names no [`Arch`].
    #[error("{0:?} is not a supported architecture; choose amd64 or arm64")]
    UnknownArch(String),
}
