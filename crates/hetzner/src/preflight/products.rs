//! Whether the locations, server types and images can be ordered.

use kedger_engine::Failure;
use kedger_release::Arch;
use kedger_spec::{Group, Role};

use super::Review;
use crate::api::{Image, Resource};
use crate::catalogue::{DEFAULT_IMAGE, StockStatus, architecture, likely_architecture, successor};
use crate::check::{ONE_ZONE, mixed_zones};
use crate::defaults;
use crate::labels::GROUP;

impl Review<'_> {
    pub(super) fn locations(&mut self) {
        let (spec, catalogue) = (self.spec, self.catalogue);
        let mut first = None;
        let of_subnets = spec.subnets.iter().map(|subnet| &subnet.zone);
        for name in of_subnets.chain(spec.groups.iter().flat_map(|group| &group.zones)) {
            let Some(location) = catalogue.location(name) else {
                let known: Vec<_> = catalogue.locations.iter().map(Resource::name).collect();
                let failure = Failure::permanent(format!("Hetzner has no location {name}"));
                self.object(failure.help(format!("its locations are {}", known.join(", "))));
                continue;
            };
            let this = (name.as_str(), location.network_zone.as_str());
            let first = *first.get_or_insert(this);
            if first.1 != this.1 {
                self.object(Failure::permanent(mixed_zones(first, this)).help(ONE_ZONE));
            }
        }
    }

    pub(super) fn products(&mut self) {
        let (spec, catalogue) = (self.spec, self.catalogue);
        for group in &spec.groups {
            let arch = match catalogue.server_type(&group.machine_type) {
                Some(kind) => architecture(&kind.architecture),
                None => likely_architecture(&group.machine_type),
            };
            self.offer.architectures.insert(group.name.clone(), arch);
            for location in group
                .zones
                .iter()
                .filter(|name| catalogue.location(name).is_some())
            {
                self.server_type(group, location);
            }
            self.alternative_types(group, arch);
            self.control_plane_size(group);
            self.image(group, arch);
        }
    }

    fn server_type(&mut self, group: &Group, location: &str) {
        let name = &group.machine_type;
        let kind = self.catalogue.server_type(name);
        let successor = successor(name);
        let state = match kind.map(|kind| StockStatus::of_type(kind, location)) {
            Some(StockStatus::Sold) => return,
            Some(StockStatus::Ending(end)) => {
                let end = end.strftime("%F");
                return self.offer.note(format!(
                    "server type {name} is sold in {location} only until {end}"
                ));
            }
            Some(StockStatus::SoldOut) if self.has_all_machines(group) && !group.autoscale => {
                return;
            }
            Some(StockStatus::SoldOut) => {
                return self.offer.note(format!(
                    "Hetzner lists server type {name} as unavailable in {location}; it is ordered all the same, since that list can be wrong"
                ));
            }
            Some(StockStatus::Retired) => format!("is retired in {location}"),
            Some(StockStatus::Unknown) => format!("is not offered in {location}"),
            None if successor.is_some() => "is retired".to_owned(),
            None => "does not exist".to_owned(),
        };
        let successor = successor.filter(|next| {
            let next = self.catalogue.server_type(next);
            next.is_some_and(|next| StockStatus::of_type(next, location) != StockStatus::Unknown)
        });
        let successor = successor.map(|next| format!("; its successor is {next}"));
        let help = match self.catalogue.alternatives(name, location).join(", ") {
            none if none.is_empty() => "choose another machineType or location".to_owned(),
            some => format!(
                "set machineType{} to one that is on sale in {location}, such as {some}",
                size_flag(group)
            ),
        };
        let message = format!(
            "server type {name} {state}{}",
            successor.unwrap_or_default()
        );
        let mut alternatives = group.alternative_types.iter();
        let on_sale = alternatives.find(|other| {
            let status = self.catalogue.status(other, location);
            !matches!(status, StockStatus::Retired | StockStatus::Unknown)
        });
        // A misspelt type must not hide behind its alternatives.
        match on_sale.filter(|_| kind.is_some()) {
            Some(other) => self.offer.note(format!(
                "{}: {message}; new machines get {other}",
                group.name
            )),
            None => self.cannot_order(group, message, help),
        }
    }

    fn control_plane_size(&mut self, group: &Group) {
        let distro = self.spec.distribution;
        let types = [&group.machine_type]
            .into_iter()
            .chain(&group.alternative_types);
        for name in types.filter(|_| group.role == Role::ControlPlane) {
            let Some(kind) = self.catalogue.server_type(name) else {
                continue;
            };
            let (gb, cores) = (kind.memory, kind.cores);
            let memory = distro.control_plane_memory();
            let cpus = distro.control_plane_cpus();
            let (has, help) = if memory.is_some_and(|least| gb * 1024.0 < least.into()) {
                (format!("{gb} GB of memory"), "4 GB".to_owned())
            } else if let Some(least) = cpus.filter(|least| cores < f64::from(*least)) {
                (format!("{cores} vCPU"), format!("{least} vCPUs"))
            } else {
                continue;
            };
            let message =
                format!("server type {name} has {has}, too little for a control plane of {distro}");
            self.cannot_order(group, message, format!("choose one with {help} or more"));
        }
    }

    /// All of a group's machines get the same downloads, so they must have one architecture.
    fn alternative_types(&mut self, group: &Group, arch: Arch) {
        for name in &group.alternative_types {
            let message = |fault: &str| format!("the alternative server type {name} {fault}");
            let kind = self.catalogue.server_type(name);
            match kind.map(|kind| architecture(&kind.architecture)) {
                Some(own) if own == arch => {}
                Some(own) => {
                    let fault = format!("is {own}, and {} is {arch}", group.machine_type);
                    let failure =
                        Failure::permanent(format!("{}: {}", group.name, message(&fault)));
                    self.object(failure.help("list only types of one architecture"));
                }
                None if defaults::is_usual(name) => {}
                None => {
                    let help = "take it off the group's list".to_owned();
                    self.cannot_order(group, message("is retired or does not exist"), help);
                }
            }
        }
    }

    fn image(&mut self, group: &Group, arch: Arch) {
        let name = &group.image;
        let image = self.catalogue.image(name, arch);
        if let Some(image) = image {
            self.operating_system(group, image);
            self.disk(group, image);
        }
        let next = self.catalogue.next_image(name, arch);
        let state = match image.map_or(StockStatus::Unknown, StockStatus::of_image) {
            StockStatus::Sold => return,
            StockStatus::Ending(end) => {
                let end = end.strftime("%F");
                return self.offer.note(format!(
                    "image {name} is offered only until {end}; move to {next}"
                ));
            }
            StockStatus::Retired => "is retired".to_owned(),
            StockStatus::SoldOut => "is unavailable".to_owned(),
            StockStatus::Unknown => format!("is retired or does not exist for {arch}"),
        };
        let help = format!("set image to {next}");
        self.cannot_order(group, format!("image {name} {state}; use {next}"), help);
    }

    /// Machines are set up with apt.
    fn operating_system(&mut self, group: &Group, image: &Image) {
        let name = &group.image;
        match image.os_flavor.as_str() {
            "debian" | "ubuntu" => {}
            "unknown" => self.offer.note(format!(
                "Hetzner does not know the system of image {name}; kedger needs Debian or Ubuntu"
            )),
            other => self.cannot_order(
                group,
                format!("image {name} is {other}, and kedger sets up only Debian and Ubuntu"),
                format!("set image to {DEFAULT_IMAGE}, or to another image of those two"),
            ),
        }
    }

    /// A snapshot needs a disk as large as the one that it was taken from.
    fn disk(&mut self, group: &Group, image: &Image) {
        let (name, needed) = (&group.machine_type, image.disk_size);
        let disk = self.catalogue.server_type(name).map(|kind| kind.disk);
        if let Some(disk) = disk.filter(|disk| *disk < needed) {
            let image = &group.image;
            let message = format!("image {image} needs {needed} GB of disk, and {name} has {disk}");
            let help = format!("set machineType{} to a larger one", size_flag(group));
            self.cannot_order(group, message, help);
        }
    }

    fn has_all_machines(&self, group: &Group) -> bool {
        let servers = self.inventory.servers.iter();
        let made = servers.filter(|server| server.label(GROUP) == Some(&group.name));
        made.count() >= group.min_size as usize
    }

    /// A group that has all its machines orders nothing, and its cluster must stay manageable.
    fn cannot_order(&mut self, group: &Group, message: String, help: String) {
        let message = format!("{}: {message}", group.name);
        if self.has_all_machines(group) {
            self.offer.note(format!(
                "{message}; before it needs another machine, {help}"
            ));
            let failure = Failure::permanent(message).help(help);
            self.offer.obstacles.push((group.name.clone(), failure));
        } else {
            self.object(Failure::permanent(message).help(help));
        }
    }
}

/// When `create cluster` is refused, there is no stored manifest to edit.
fn size_flag(group: &Group) -> &'static str {
    match group.role {
        Role::ControlPlane => " (--control-plane-size in `create cluster`)",
        Role::Node => " (--node-size in `create cluster`)",
        Role::Bastion => "",
    }
}
