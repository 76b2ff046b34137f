//! The Linux sandbox: Landlock for files, a system call filter for sockets, and resource limits.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::config::Sandbox;
use crate::process::sandbox::{Grants, SandboxError};

/// The oldest Landlock ABI that is accepted. Under older ones, any file could be truncated.
const OLDEST_ABI: ABI = ABI::V3;
/// The newest Landlock ABI whose rights are used, where the kernel has them.
const NEWEST_ABI: ABI = ABI::V9;
/// The bit that marks a system call of the x32 ABI, through which x86-64 offers each call again.
const X32_BIT: i64 = 0x4000_0000;

type SetupError = Box<dyn std::error::Error>;

/// Makes `command` confine itself just before it runs its program.
pub(crate) fn confine(
    command: &mut Command,
    sandbox: &Sandbox,
    grants: &Grants,
) -> Result<(), SandboxError> {
    let restrictions = Restrictions::new(sandbox, grants)?;
    let limits = [
        (Resource::Core, Some(0)),
        (Resource::Data, Some(sandbox.max_memory)),
        (Resource::Nofile, Some(sandbox.max_open_files)),
        (Resource::Fsize, sandbox.max_file_size),
        (Resource::Cpu, sandbox.max_cpu_seconds),
    ];
    let apply = move || {
        for (resource, limit) in limits.into_iter().filter_map(|(it, limit)| Some((it, limit?))) {
            let limit = Some(limit.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
            setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        restrictions.apply()
    };
    // SAFETY: the closure only makes system calls, on values that were built before the fork.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(apply)
    };
    Ok(())
}

/// The Landlock rules and the system call filter of one sandbox, ready to be applied.
pub(crate) struct Restrictions {
    ruleset: OwnedFd,
    filter: Option<BpfProgram>,
}

impl Restrictions {
    pub fn new(sandbox: &Sandbox, grants: &Grants) -> Result<Self, SandboxError> {
        if !kernel_handles(AccessFs::from_all(OLDEST_ABI)) {
            let need = "it needs Linux 6.2 or later, with Landlock enabled and not filtered out";
            return Err(SandboxError::Unenforceable(need.to_owned()));
        }
        let unenforceable = |error: SetupError| SandboxError::Unenforceable(error.to_string());
        let ruleset = ruleset(sandbox, grants).map_err(unenforceable)?;
        // An open socket, such as Docker's or the session bus, is a way out of any sandbox.
        let allows_unix = sandbox.unix_sockets || kernel_handles(AccessFs::ResolveUnix.into());
        let filter = socket_filter(sandbox.network, allows_unix).map_err(unenforceable)?;
        Ok(Self { ruleset, filter })
    }

    /// Confines the calling thread, for good. It runs between `fork` and `exec`, so it neither
    /// allocates nor locks.
    pub fn apply(&self) -> io::Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        drop_capabilities()?;
        restrict_self(&self.ruleset)?;
        let applied = self.filter.as_deref().map_or(Ok(()), seccompiler::apply_filter);
        applied.map_err(|_| io::Error::last_os_error())
    }
}

fn kernel_handles(access: landlock::BitFlags<AccessFs>) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(access).is_ok()
}

fn ruleset(sandbox: &Sandbox, grants: &Grants) -> Result<OwnedFd, SetupError> {
    let (mut handled, mut scopes) = (AccessFs::from_all(NEWEST_ABI), Scope::from_all(NEWEST_ABI));
    if sandbox.unix_sockets {
        handled.remove(AccessFs::ResolveUnix);
        scopes.remove(Scope::AbstractUnixSocket);
    }
    let mut ruleset = Ruleset::default().handle_access(handled)?.scope(scopes)?.create()?;
    let reading = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
    let writing = handled & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    for (paths, access) in [(&grants.read, reading), (&grants.write, writing)] {
        for path in paths {
            let applicable =
                if path.is_dir() { access } else { access & AccessFs::from_file(NEWEST_ABI) };
            ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, applicable))?;
        }
    }
    Ok(Option::from(ruleset).ok_or("the kernel made no Landlock ruleset")?)
}

/// A filter that refuses to create the sockets that are not allowed, or `None` if all are. It
/// covers every protocol on every kernel, while Landlock's network rules know only TCP on most.
pub(crate) fn socket_filter(network: bool, unix: bool) -> Result<Option<BpfProgram>, SetupError> {
    let when = |argument, test, value: libc::c_int| {
        let condition =
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value as u64);
        SeccompRule::new(vec![condition?])
    };
    let sockets = match (network, unix) {
        (true, true) => return Ok(None),
        (true, false) => vec![when(0, SeccompCmpOp::Eq, libc::AF_UNIX)?],
        (false, true) => vec![when(0, SeccompCmpOp::Ne, libc::AF_UNIX)?],
        (false, false) => Vec::new(),
    };
    // io_uring can make sockets without the system call.
    let mut refused = vec![(libc::SYS_socket, sockets), (libc::SYS_io_uring_setup, Vec::new())];
    if !unix {
        // One end of a pair of datagram sockets can send to any address.
        let kinds = [libc::SOCK_DGRAM, libc::SOCK_RAW];
        let kinds = kinds.map(|kind| when(1, SeccompCmpOp::MaskedEq(0xf), kind));
        refused.push((libc::SYS_socketpair, kinds.into_iter().collect::<Result<_, _>>()?));
    }
    let mut rules = BTreeMap::new();
    for (call, conditions) in refused {
        #[allow(clippy::useless_conversion, reason = "it is 32 bits wide on some targets")]
        let call = i64::from(call);
        rules.extend(cfg!(target_arch = "x86_64").then(|| (call | X32_BIT, conditions.clone())));
        rules.insert(call, conditions);
    }
    let (refusal, arch) = (SeccompAction::Errno(libc::EACCES as u32), std::env::consts::ARCH);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, arch.try_into()?)?;
    Ok(Some(filter.try_into()?))
}

/// Drops every capability but root's access to other users' files, which Landlock bounds. With the
/// rest, a server could raise its limits or load a kernel module.
fn drop_capabilities() -> io::Result<()> {
    let kept = capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    let inheritable = CapabilitySet::empty();
    Ok(set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?)
}

/// Applies a Landlock ruleset to the calling thread.
fn restrict_self(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes a descriptor and flags, and touches no memory.
    #[allow(unsafe_code)]
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
