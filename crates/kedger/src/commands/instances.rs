//! `kedger get instances`

use std::net::Ipv4Addr;

use kedger_cluster::Error;

use crate::context::Context;
use crate::output::{Format, table};

const HEADINGS: [&str; 9] = [
    "ID",
    "NODE-NAME",
    "STATUS",
    "ROLES",
    "STATE",
    "INTERNAL-IP",
    "EXTERNAL-IP",
    "INSTANCE-GROUP",
    "MACHINE-TYPE",
];

pub async fn get(context: &Context, cluster: Option<&str>, format: Format) -> Result<(), Error> {
    let name = context.cluster(cluster)?;
    let instances = context.kedger()?.instances(&name).await?;
    let address = |address: Option<Ipv4Addr>| {
        address
            .map(|address| address.to_string())
            .unwrap_or_default()
    };
    let rows = instances.iter().map(|one| {
        [
            one.id.clone(),
            one.name.clone(),
            one.status.to_owned(),
            one.roles.join(","),
            one.state.to_owned(),
            address(one.internal_ip),
            address(one.external_ip),
            one.instance_group.clone(),
            one.machine_type.clone(),
        ]
    });
    Ok(format.print(&instances, || table(HEADINGS, rows))?)
}
