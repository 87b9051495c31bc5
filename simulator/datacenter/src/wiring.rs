//! The folder in which each plug is a file, for the script that connects them at boot or later.

use std::path::{Path, PathBuf};
use std::{fs, io};

use kedger_machines::Namespace;

use crate::Result;
use crate::error::failed;
use crate::parts::{Number, Plug};

const SCRIPT: &str = include_str!("../assets/plug.sh");

#[derive(Debug)]
pub(crate) struct Wiring(PathBuf);

impl Wiring {
    pub(crate) fn create(folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(&folder).map_err(failed("make", &folder))?;
        let wiring = Self(folder);
        fs::write(wiring.script(), SCRIPT).map_err(failed("write", &wiring.script()))?;
        Ok(wiring)
    }

    /// It takes the number of the plugs' owner.
    pub(crate) fn script(&self) -> PathBuf {
        self.0.join("plug.sh")
    }

    /// The first line describes the wire. The others are commands for `ip`. An owner that uses DHCP
    /// gets its interface bare; until then it has another name, which keeps the client away.
    pub(crate) fn add(
        &self,
        number: Number,
        plug: &Plug,
        router: &Path,
        uses_dhcp: bool,
    ) -> Result<()> {
        let (name, mac, mtu, lease) = (&plug.name, &plug.port.mac, plug.mtu, &plug.lease);
        let link = match uses_dhcp {
            true => &format!("new{number}"),
            false => name,
        };
        let router = router.display();
        let mut lines = vec![format!("{number} {name} {link} {mac} {mtu} {router}")];
        let addresses = lease.addresses.iter();
        lines.extend(addresses.map(|address| format!("address add {address} dev {link}")));
        lines.push(format!("link set dev {link} up"));
        let routes = lease.routes.iter().filter(|_| !uses_dhcp);
        lines.extend(routes.map(|(to, via)| match via {
            Some(via) => format!("route append {to} via {via} dev {link}"),
            None => format!("route append {to} dev {link}"),
        }));
        let file = self.file(number, plug);
        // A boot may read it at any moment.
        let draft = file.with_extension("new");
        fs::write(&draft, lines.join("\n") + "\n")
            .and_then(|()| fs::rename(&draft, &file))
            .map_err(failed("write", &file))
    }

    pub(crate) fn remove(&self, number: Number, plug: &Plug) -> Result<()> {
        let file = self.file(number, plug);
        match fs::remove_file(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.map_err(failed("remove", &file)),
        }
    }

    /// Connects the plugs of an owner that is no server.
    pub(crate) async fn connect(&self, owner: Number, namespace: &Namespace) -> Result<()> {
        let script = self.script();
        let program = ["sh", &script.to_string_lossy(), &owner.to_string()];
        namespace
            .run(&program, None, "connect an interface")
            .await?;
        Ok(())
    }

    /// Files are connected in the order of their names.
    fn file(&self, number: Number, plug: &Plug) -> PathBuf {
        self.0.join(format!("{}-{number:010}.plug", plug.owner))
    }
}
