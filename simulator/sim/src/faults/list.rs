//! Every fault: its name, what it does, and what it needs.

use clap::ValueEnum;

/// Something that goes wrong. Its comment is its line in `kedger-sim faults`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// A fifth of all requests fail, are late, or lose their reply; see --seed
    FlakyApi,
    /// Each change takes effect, but loses its reply the first time
    LostReply,
    /// The project's allowance of requests is used up, and refills slowly
    RateLimit,
    /// Every reply is half a second late
    SlowApi,
    /// The API is away for five seconds, from the third change on
    ApiOutage,
    /// The API answers every request with 503
    ApiDown,
    /// The credentials have been revoked
    BadCredentials,
    /// The credentials may only read
    ReadOnlyCredentials,

    /// The first server type that is ordered has just sold out; on OpenStack, every host is full
    SoldOut,
    /// The first server type that is ordered has just been retired
    TypeRetired,
    /// The first image that is ordered has just been retired
    ImageRetired,
    /// The first location in which a server is ordered takes no new ones
    LocationDisabled,
    /// The account may have no more servers
    LimitExceeded,
    /// The account may have no more public addresses
    AddressLimit,
    /// The account may have no more volumes
    VolumeLimit,
    /// No host can take a new server
    PlacementFails,
    /// The first server is accepted, fails to build, and vanishes
    ServerFails,
    /// Every balancer is accepted, fails to build, and vanishes
    BalancerFails,
    /// Each server's first attachment to a network fails
    AttachFails,
    /// The project gains each SSH key under another name, just before it is uploaded
    DuplicateKey,
    /// Someone else makes a network of the same name, just before the first is made
    NameTaken,
    /// A cloud controller adds a balancer for the first server on a network
    ControllerBalancer,
    /// A public address that was freed goes straight to the next server or balancer
    AddressReused,
    /// Each resource is busy the first two times that it is deleted
    DeleteLocked,
    /// Replies gain unknown fields, and lose those that are null
    ApiChanged,
    /// Someone switches the first server off, two seconds after it starts
    ServerStopped,
    /// Every server is reset once, eight seconds after it starts
    PowerCut,
    /// Volumes are attached in the API, but no device appears
    VolumeMissing,
    /// The catalogue has no balancer service
    NoOctavia,
    /// Each public image has a second one of the same name
    AmbiguousImage,
    /// The API's certificate is from a private CA that the command is not given
    UnknownCa,

    /// The bucket's secret key has been changed
    StoreDenied,
    /// Nothing listens at the bucket's address
    StoreDown,

    /// The mirror answers everyone with 503
    MirrorDown,
    /// The mirror refuses the first machine's address, and every second one after it
    #[value(name = "download-403")]
    Download403,
    /// Files reach machines with a wrong byte
    DownloadCorrupt,
    /// The kubelet has gone from the mirror, though its checksum has not
    DownloadMissing,
    /// Each machine's first download of each file fails or breaks off
    DownloadFlaky,
    /// The mirror sends machines on to HTTPS, with a certificate of an unknown CA
    DownloadUntrusted,
    /// The mirror sends machines on to a host name, and their resolver does not answer
    DnsBroken,

    /// Connections that machines open to the internet are dropped
    NoEgress,
    /// Packets from the internet to port 22 are dropped
    SshBlocked,
    /// Packets from the internet to ports 443 and 6443 are dropped
    ApiBlocked,
    /// Private networks drop ports 443 and 6443, which cuts balancers off from their targets
    BalancerCutOff,
    /// Private networks drop etcd's peer ports, 2380 to 2383
    EtcdPeersBlocked,
    /// Private networks drop the kubelet's port, 10250
    KubeletBlocked,
    /// Private networks drop what pods send to pods, routed or tunnelled
    PodTrafficBlocked,
    /// Private networks silently drop pods' packets of over 1,200 bytes
    MtuTooSmall,

    /// Private interfaces are down at boot, and never get an address
    PrivateNicDown,
    /// Root disks have 24 MiB free
    DiskFull,
    /// Services named kube-* are killed when they need more than 80 MiB
    LowMemory,
    /// The image's SSH server does not start
    SshRefused,
    /// The image's SSH server looks for keys where cloud-init puts none
    SshKeyRejected,
    /// Machines boot without their user data
    UserDataLost,
    /// cloud-init cannot run commands, as its folder is mounted noexec
    CloudInitFails,
    /// The image lacks e2fsprogs, and an update that never ends holds apt's locks
    PackageLock,
    /// The image's web server has taken ports 443 and 6443
    PortTaken,
    /// The image is not what its name says, and has no apt
    WrongImage,
}

/// A simulated cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// Hetzner Cloud.
    Hetzner,
    /// OpenStack.
    OpenStack,
}

/// What a fault strikes, besides the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Needs {
    Nothing,
    Bucket,
    RealMachines,
}

impl Fault {
    /// What `--fault` takes.
    pub fn name(self) -> String {
        let value = self.to_possible_value().unwrap_or_default();
        value.get_name().to_owned()
    }

    pub(super) fn effect(self) -> String {
        let value = self.to_possible_value().unwrap_or_default();
        value.get_help().cloned().unwrap_or_default().to_string()
    }

    pub(super) fn providers(self) -> &'static [Provider] {
        use Fault::*;
        match self {
            TypeRetired | ImageRetired | LocationDisabled | PlacementFails | ServerFails
            | BalancerFails | AttachFails | DuplicateKey | NameTaken | ControllerBalancer
            | AddressReused | DeleteLocked | ApiChanged | ServerStopped | PowerCut
            | VolumeMissing => &[Provider::Hetzner],
            NoOctavia | AmbiguousImage | UnknownCa => &[Provider::OpenStack],
            _ => &[Provider::Hetzner, Provider::OpenStack],
        }
    }

    pub(super) fn needs(self) -> Needs {
        use Fault::*;
        match self {
            FlakyApi | LostReply | RateLimit | SlowApi | ApiOutage | ApiDown | BadCredentials
            | ReadOnlyCredentials | SoldOut | TypeRetired | ImageRetired | LocationDisabled
            | LimitExceeded | AddressLimit | VolumeLimit | PlacementFails | ServerFails
            | BalancerFails | AttachFails | DuplicateKey | NameTaken | ControllerBalancer
            | AddressReused | DeleteLocked | ApiChanged | NoOctavia | AmbiguousImage
            | UnknownCa | MirrorDown => Needs::Nothing,
            StoreDenied | StoreDown => Needs::Bucket,
            ServerStopped | PowerCut | VolumeMissing | Download403 | DownloadCorrupt
            | DownloadMissing | DownloadFlaky | DownloadUntrusted | DnsBroken | NoEgress
            | SshBlocked | ApiBlocked | BalancerCutOff | EtcdPeersBlocked | KubeletBlocked
            | PodTrafficBlocked | MtuTooSmall | PrivateNicDown | DiskFull | LowMemory
            | SshRefused | SshKeyRejected | UserDataLost | CloudInitFails | PackageLock
            | PortTaken | WrongImage => Needs::RealMachines,
        }
    }
}

impl Provider {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Hetzner => "hetzner",
            Self::OpenStack => "openstack",
        }
    }
}
