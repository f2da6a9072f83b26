//! Has Linux enforce a plan on the calling thread, and on all that it starts.

use std::{io, path::Path};

use caps::{CapSet, Capability, errors::CapsError};
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, LandlockStatus, NetPort,
    RestrictionStatus, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};

pub use super::mounts::protect_all_but;
use super::{Plan, reaper, system_calls};

/// Linux 6.12: the first whose Landlock confines signals and abstract Unix sockets.
const REQUIRED: ABI = ABI::V6;

/// Linux 7.1: the first whose Landlock confines Unix sockets that have a path.
const WITH_SOCKET_PATHS: ABI = ABI::V9;

/// For a process that has one thread. Mounts come first, since Landlock forbids changing them.
pub fn enter(plan: &Plan) -> io::Result<()> {
    let lifeline = reaper::Lifeline::take(&plan.lifeline)?;
    if plan.has_own_mounts {
        protect_all_but(&plan.write)?;
    }
    reaper::start(lifeline)?;
    restrict(plan)
}

pub fn restrict(plan: &Plan) -> io::Result<()> {
    let status = landlock(plan).map_err(|cause| io::Error::other(format!("Landlock: {cause}")))?;
    let knows_socket_paths = matches!(
        status.landlock,
        LandlockStatus::Available { effective_abi, .. } if effective_abi >= WITH_SOCKET_PATHS
    );
    drop_capabilities().map_err(io::Error::other)?;
    system_calls::restrict(knows_socket_paths)
        .map_err(|cause| io::Error::other(format!("seccomp: {cause}")))
}

/// Does nothing on a kernel without Landlock.
pub fn restrict_to_reading(root: &Path) -> io::Result<()> {
    let read = AccessFs::from_read(REQUIRED);
    let ruleset = Ruleset::default()
        .handle_access(read)
        .and_then(Ruleset::create);
    let status = ruleset.and_then(|ruleset| {
        ruleset
            .add_rules(path_beneath_rules([root], read))?
            .restrict_self()
    });
    status.map(drop).map_err(io::Error::other)
}

fn landlock(plan: &Plan) -> Result<RestrictionStatus, RulesetError> {
    // A device file would open the whole disk.
    let write = AccessFs::from_all(WITH_SOCKET_PATHS) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let connect = plan
        .connect
        .iter()
        .cloned()
        .flatten()
        .map(|port| NetPort::new(port, AccessNet::ConnectTcp));
    let listen = plan
        .listen
        .iter()
        .cloned()
        .flatten()
        .map(|port| NetPort::new(port, AccessNet::BindTcp));
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED))?
        .handle_access(AccessNet::from_all(REQUIRED))?
        .scope(Scope::from_all(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::ResolveUnix)?
        .create()?
        .add_rules(path_beneath_rules(
            &plan.read,
            AccessFs::from_read(REQUIRED),
        ))?
        .add_rules(path_beneath_rules(&plan.write, write))?
        .add_rules(connect.chain(listen).map(Ok::<_, RulesetError>))?
        .set_compatibility(CompatLevel::HardRequirement)
        .restrict_self()
}

/// Root's capabilities can bypass Landlock. Its `no_new_privs` keeps programs from regaining them.
fn drop_capabilities() -> Result<(), CapsError> {
    let mut kept = caps::read(None, CapSet::Effective)?;
    // Root needs this one in a workspace that another user owns.
    kept.retain(|capability| *capability == Capability::CAP_DAC_OVERRIDE);
    caps::clear(None, CapSet::Inheritable)?;
    caps::set(None, CapSet::Effective, &kept)?;
    caps::set(None, CapSet::Permitted, &kept)
}
