//! The public clouds that the `openstack` client knows by name, as of openstacksdk of August 2026.

use kedger_engine::Failure;

use super::options::{Options, Written};

/// Each one's name, its Keystone, and the region that the client takes when none is named. The other
/// regions are left to the cloud's catalogue, which is never out of date.
#[rustfmt::skip]
const PROFILES: [(&str, &str, Option<&str>); 16] = [
    ("auro", "https://api.van2.auro.io:5000", Some("RegionOne")),
    ("binero", "https://auth.binero.cloud:5000", Some("europe-se-1")),
    ("catalyst", "https://api.cloud.catalyst.net.nz:5000", Some("nz-por-1")),
    ("citycloud", "https://{region_name}.citycloud.com:5000", Some("Buf1")),
    ("dreamcompute", "https://iad2.dream.io:5000", Some("RegionOne")),
    ("elastx", "https://ops.elastx.cloud:5000", Some("se-sto")),
    ("entercloudsuite", "https://api.entercloudsuite.com", Some("it-mil1")),
    ("limestonenetworks", "https://auth.cloud.lstn.net:5000", Some("us-dfw-1")),
    ("otc", "https://iam.{region_name}.otc.t-systems.com", Some("eu-de")),
    ("otc-swiss", "https://iam-pub.eu-ch2.sc.otc.t-systems.com", Some("eu-ch2")),
    ("ovh", "https://auth.cloud.ovh.net", None),
    ("ovh-us", "https://auth.cloud.ovh.us", Some("US-EAST-VA-1")),
    ("switchcloud", "https://identity.compute.cloud.switch.ch", Some("zhw")),
    ("switchengines", "https://keystone.cloud.switch.ch:5000", Some("LS")),
    ("vexxhost", "https://auth.vexxhost.net", None),
    ("zetta", "https://identity.api.zetta.io", Some("no-osl1")),
];

/// The options that the profile `name` adds to a cloud's `own`.
pub(super) fn built_in(name: &str, own: &Options) -> Result<Vec<Written>, Failure> {
    let Some(&(_, auth_url, region)) = PROFILES.iter().find(|profile| profile.0 == name) else {
        return Err((own.fault("profile", why_unknown(name)))
            .with("built in", PROFILES.map(|profile| profile.0).join(", "))
            .help("give the provider's auth_url under `auth`"));
    };
    let region = region.filter(|_| !own.has("regions"));
    let options = [("auth_url", Some(auth_url)), ("region_name", region)];
    let written = options.map(|(key, value)| Written {
        key: key.to_owned(),
        value: value.into(),
        origin: format!("the {key} of the built-in profile {name}"),
    });
    Ok(written.into())
}

fn why_unknown(name: &str) -> &'static str {
    match name {
        "betacloud" | "fuga" | "ibmcloud" | "internap" | "ultimum" | "unitedstack" => {
            "names a cloud that is no longer at its address"
        }
        "conoha" | "rackspace" => "names a cloud with Keystone v2, and kedger needs v3",
        _ if name.contains("://") => "is a URL, and kedger downloads no profile",
        _ => "is neither built in nor in a clouds-public.yaml",
    }
}
