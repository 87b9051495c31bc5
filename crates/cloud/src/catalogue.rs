//! What a cloud offers, for an operator who chooses.

use kedger_release::Arch;
use serde::Serialize;

/// A machine type in one zone.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineType {
    pub name: String,
    /// `None` on a cloud whose types are the same in every zone.
    pub zone: Option<String>,
    pub cores: u64,
    #[serde(rename = "memoryGB")]
    pub memory_gb: f64,
    #[serde(rename = "diskGB")]
    pub disk_gb: u64,
    /// `None` if the image decides.
    pub architecture: Option<Arch>,
    pub stock: Stock,
    pub monthly_price: Option<Price>,
}

/// Whether a machine type can be ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Stock {
    Available,
    /// It is available, and its retirement has been announced.
    Deprecated,
    SoldOut,
    /// The cloud does not say.
    Unknown,
}

/// An amount before tax, in hundredths of the currency.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Price {
    pub currency: String,
    pub cents: u64,
}

/// A place for machines, by the name that `--zones` takes.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Zone {
    pub name: String,
    /// One cluster can span only the zones of one region.
    pub region: Option<String>,
    pub description: Option<String>,
}
