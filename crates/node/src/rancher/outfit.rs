//! Which of a node's files and programs belong to which of its aspects.
//!
//! One program is all of a node, so whatever restarts a server counts as its API's aspect.

use std::net::{IpAddr, Ipv4Addr};

use jiff::SignedDuration;
use kedger_release::{Component, ImageRole};
use kedger_spec::Role;

use super::{JOIN, SERVER, files, programs, setup_files};
use crate::defaults::CERTIFICATE_DAYS;
use crate::fittings::{FITTINGS, HOOKS};
use crate::setup::Stage;
use crate::upstream::image;
use crate::{Aspect, Error, Node, Outfit, Surroundings};

const STOP: Stage = Stage(crate::setup::STOP, include_str!("scripts/stop.sh"));

/// What a node should have while it runs. A control plane's own part needs its address, and those
/// at which clients reach the API.
pub fn outfit(
    node: &Node,
    surroundings: &Surroundings,
    addresses: Option<(Ipv4Addr, &[IpAddr])>,
) -> Result<Outfit, Error> {
    // It refuses fittings that are in the place of kedger's own files.
    super::user_data_files(node, surroundings)?;
    let mut outfit = Outfit::default();
    outfit.add(Aspect::Setup, setup_files(node, surroundings)?);
    outfit.add(Aspect::Setup, [STOP, FITTINGS, HOOKS].map(Stage::file));
    let running = match (node.group.role, addresses) {
        (Role::ControlPlane, None) => None,
        (Role::ControlPlane, Some((address, api))) => {
            outfit.restart = vec![STOP.0, FITTINGS.0, SERVER.0, JOIN.0, HOOKS.0];
            outfit.add(Aspect::Api, files::of_server(node, address, api));
            // This aspect has the server issue its certificates anew.
            outfit.note(Aspect::Etcd, format!("for {CERTIFICATE_DAYS} days"));
            Some(Aspect::Api)
        }
        _ => {
            outfit.restart = vec![STOP.0, FITTINGS.0, JOIN.0, HOOKS.0];
            outfit.add(Aspect::Agent, files::of_agent(node, surroundings.api.ip()));
            Some(Aspect::Agent)
        }
    };
    if let Some(aspect) = running {
        outfit.add(aspect, files::fitted(node)?.into_files());
    }
    for (component, download) in programs(node)? {
        let fact = format!("{component} {}", download.version);
        if let Some(aspect) = running.filter(|_| component != Component::Etcd) {
            outfit.note(aspect, &fact);
        }
        outfit.note(Aspect::Programs, fact);
    }
    outfit.note_images(node);
    for role in ImageRole::ALL {
        outfit.note(Aspect::Programs, image(node.release, role)?);
    }
    let authority = node.keys.kubernetes.primary().expires()?;
    let end = node
        .now
        .checked_add(SignedDuration::from_hours(CERTIFICATE_DAYS * 24))?
        .min(authority);
    // An agent asks for new ones at every start. A server keeps its own until they are rotated.
    outfit.self_issued = match running {
        Some(Aspect::Api) => Some((Aspect::Etcd, end)),
        agent => agent.map(|aspect| (aspect, end)),
    };
    Ok(outfit)
}
