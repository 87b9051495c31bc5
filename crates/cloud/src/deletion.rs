//! How far a deletion goes, and what it leaves.

/// What a deletion takes besides what the cluster needs to run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sweep {
    /// Also delete the volumes and snapshots that hold users' data.
    pub volumes: bool,
}

/// Something that a deletion leaves on purpose: users' data, or what may be someone else's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kept {
    pub kind: &'static str,
    pub name: String,
    /// Why it stays, as a clause such as "it holds the claim shop/orders".
    pub reason: String,
    /// What it goes on costing before tax: the currency, and hundredths of it.
    pub monthly: Option<(String, u64)>,
}
