//! Removing what Nova, Cinder and Keystone hold.

use kedger_engine::{Failure, Name};
use serde_json::json;

use super::controllers::{is_claimed, is_controllers_balancer};
use super::{NOTHING, Removals, about, blocked};
use crate::model::{Credential, Keypair, Resource, Server, ServerGroup, Snapshot, Volume};
use crate::notes::Topic;
use crate::project::Project;

impl<'a> Removals<'a, '_> {
    pub(super) fn keys(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        // Keys do not carry the cluster's name, so a resource that does must be deleted after them.
        let groups = || inventory.security_groups.iter().map(Resource::id);
        // Nova knows a keypair by its name alone.
        for keypair in inventory
            .ours(&inventory.keypairs)
            .filter(|keypair| (self.doomed.thing)(&keypair.name))
        {
            let line = (
                keypair.name(),
                Name::new(Keypair::KIND, &keypair.name),
                String::new(),
            );
            self.declare(line, groups(), move || async move {
                Ok(project.delete::<Keypair>(&keypair.name).await?)
            });
        }
        let credentials = inventory
            .credentials
            .as_deref()
            .filter(|_| inventory.session.may_make_credentials);
        for credential in self.going(credentials.unwrap_or_default()) {
            let user = &inventory.session.user_id;
            self.declare(about(credential, ""), groups(), move || async move {
                let path = format!("{}/{}", Credential::path(user), credential.id);
                project.client.delete(Credential::SERVICE, &path).await?;
                project
                    .notes
                    .remove_note(Topic::Credential(&credential.name), user)
                    .await
            });
        }
    }

    pub(super) fn volumes(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        let sweeping = self
            .doomed
            .delete_options
            .is_some_and(|delete_options| delete_options.volumes);
        let claimed = inventory
            .volumes
            .iter()
            .filter(|volume| sweeping && is_claimed(inventory, &volume.metadata));
        for volume in self.going(&inventory.volumes).into_iter().chain(claimed) {
            let line = about(volume, format!("{} GB", volume.size));
            self.declare(line, NOTHING, move || remove_volume(project, &volume.id));
        }
        for snapshot in inventory
            .snapshots
            .iter()
            .filter(|one| sweeping && is_claimed(inventory, &one.metadata))
        {
            let line = about(snapshot, format!("{} GB", snapshot.size));
            self.declare(line, [&snapshot.volume_id], move || {
                remove_snapshot(project, &snapshot.id)
            });
        }
    }

    pub(super) fn server_groups(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for group in self.going(&inventory.server_groups) {
            self.declare(about(group, ""), NOTHING, move || async move {
                let members = inventory
                    .servers
                    .iter()
                    .filter(|server| group.members.contains(&server.id));
                let foreign = members.filter(|server| !inventory.owns(*server));
                blocked(
                    "it holds",
                    foreign
                        .map(|server| format!("server {}", server.name()))
                        .collect(),
                )?;
                Ok(project.delete::<ServerGroup>(&group.id).await?)
            });
        }
    }

    pub(super) fn servers(&mut self) {
        let (inventory, project) = (self.inventory, self.project);
        for server in self.going(&inventory.servers) {
            let purpose = project.marks.purpose(server).unwrap_or_default();
            let ports = inventory
                .ports
                .iter()
                .filter(|port| port.device_id == server.id);
            // Until a server is built, its port and its volumes do not show that they belong to it.
            let ports = ports
                .chain(inventory.find(&inventory.ports, purpose))
                .map(Resource::id);
            let volumes = inventory
                .volumes
                .iter()
                .filter(|volume| volume.holder().is_none_or(|holder| holder == server.id));
            let groups = inventory
                .server_groups
                .iter()
                .filter(|group| group.members.contains(&server.id));
            // While the controller runs, it would make its load balancers again.
            let services = inventory
                .balancers
                .iter()
                .filter(|one| is_controllers_balancer(inventory, one));
            let bases = ports
                .chain(volumes.map(Resource::id))
                .chain(groups.map(Resource::id))
                .chain(services.map(Resource::id));
            let detail = server.trouble().map(|reason| format!("in ERROR: {reason}"));
            self.declare(
                about(server, detail.unwrap_or_default()),
                bases,
                move || remove_server(project, &server.id),
            );
        }
    }
}

pub(crate) async fn remove_server(project: &Project, id: &str) -> Result<(), Failure> {
    project.delete::<Server>(id).await?;
    while let Some(server) = project.next_server(id).await? {
        match (server.status.as_str(), server.task.as_str()) {
            // Nova still lists it while it detaches its volumes.
            ("DELETED", _) => {}
            // It would hold its port and its volumes until the cloud reclaims it.
            ("SOFT_DELETED", "") => drop(
                project
                    .command(id, "action", json!({ "forceDelete": null }))
                    .await?,
            ),
            (status, "") => {
                let failure = Failure::transient(format!("Nova has left it in {status}"));
                return Err(failure.with("reason", server.trouble().unwrap_or_default()));
            }
            _ => {}
        }
    }
    Ok(())
}

pub(crate) async fn remove_volume(project: &Project, id: &str) -> Result<(), Failure> {
    // Cinder's answer to the delete request, once that is sent. A repeated request is refused too.
    let mut answer: Option<Result<(), Failure>> = None;
    let stuck = |state: String| {
        let attachments = format!(
            "openstack --os-volume-api-version 3.27 volume attachment list --volume-id {id}"
        );
        Failure::transient(state).help(format!(
            "delete what `{attachments}` shows, or ask the cloud's operators to reset it"
        ))
    };
    while let Some(volume) = project.listed_volume(id).await? {
        let status = volume.status.as_str();
        if let Some(holder) = volume.holder() {
            let server = project
                .get::<Server>(holder)
                .await?
                .filter(|server| !project.marks.owns(server));
            blocked(
                "it is attached to",
                server
                    .iter()
                    .map(|one| format!("server {}", one.name()))
                    .collect(),
            )?;
            return Err(stuck(format!("it is still attached to server {holder}")));
        }
        match (volume.is_at_rest(), answer.take()) {
            (true, None) => {
                answer = Some(project.delete::<Volume>(id).await.map_err(Failure::from))
            }
            // The refusal lists every condition, not the one that failed.
            (true, Some(Err(refusal))) => {
                return Err(refusal.help("it may have snapshots that kedger did not make"));
            }
            (false, given) if ["creating", "downloading", "deleting"].contains(&status) => {
                answer = given
            }
            _ => return Err(stuck(format!("Cinder has left it {status}"))),
        }
    }
    Ok(())
}

async fn remove_snapshot(project: &Project, id: &str) -> Result<(), Failure> {
    project.delete::<Snapshot>(id).await?;
    while let Some(snapshot) = project.get::<Snapshot>(id).await? {
        if snapshot.status != "deleting" {
            return Err(Failure::permanent(format!(
                "Cinder has left it {}",
                snapshot.status
            )));
        }
        tokio::time::sleep(crate::watch::PAUSE).await;
    }
    Ok(())
}
