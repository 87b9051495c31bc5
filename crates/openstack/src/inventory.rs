//! OpenStack's implementation of the `Inventory` trait.

use kedger_cloud::{
    Blueprint, CloudInstance, DeleteOptions, Infrastructure, Inventory, Kept, Serial, UserData,
};
use kedger_engine::{Failure, Graph};

use crate::instances::instances;
use crate::marks::PROTECTED;
use crate::resources::OpenStackInventory;
use crate::{removal, serial, steps};

impl Inventory for OpenStackInventory {
    fn machines(&self) -> Vec<CloudInstance> {
        instances(
            &self.project.marks,
            &self.session,
            &self.servers,
            &self.ports,
            &self.floating_ips,
        )
    }

    fn serial(&self) -> Option<Serial> {
        serial::of(&self.project.marks, &self.volumes)
    }

    fn volumes_besides(&self, known: &[String]) -> Vec<String> {
        let own = serial::etcd_volumes(&self.project.marks, &self.volumes);
        let names = own.map(|(purpose, _)| purpose.to_owned());
        names.filter(|name| !known.contains(name)).collect()
    }

    fn converge<'a>(
        &'a self,
        graph: &mut Graph<'a>,
        blueprint: &'a Blueprint,
        user_data: &'a dyn UserData,
        _filters: &[kedger_engine::Done],
    ) -> Result<Infrastructure, Failure> {
        let layout = self.layout.as_ref();
        let layout =
            layout.ok_or_else(|| Failure::permanent("a plan was asked for before preflight"))?;
        steps::converge(self, layout, graph, blueprint, user_data)
    }

    fn clear<'a>(&'a self, graph: &mut Graph<'a>, delete_options: DeleteOptions) {
        removal::clear(self, graph, delete_options);
    }

    fn kept(&self, delete_options: DeleteOptions) -> Vec<Kept> {
        removal::kept(self, delete_options)
    }

    fn protection(&self) -> Option<String> {
        let group = self
            .ours(&self.security_groups)
            .find(|group| group.is_protected())?;
        Some(format!(
            "run `openstack security group unset --tag {PROTECTED} {}`",
            group.id
        ))
    }
}
