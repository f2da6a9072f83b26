//! Refuses the system calls that would bypass Landlock.

use std::{collections::BTreeMap, env::consts::ARCH};

use nix::libc::{self, c_int};
use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCmpArgLen,
    SeccompCmpOp::{self, Eq, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

/// io_uring makes sockets without `socket`. Keys and System V objects are shared by all processes
/// of one user.
const NEVER: [libc::c_long; 16] = [
    libc::SYS_io_uring_setup,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_perf_event_open,
];

/// The bits of a socket's type that are not flags.
const SOCKET_TYPE: u64 = 0xf;

/// On x86-64, numbers from here on name the same calls again, for the x32 ABI.
const X32_CALLS: u32 = 0x4000_0000;

const REFUSAL: u32 = libc::EACCES as u32;

/// The index of an argument, and how it compares with a value.
type Condition = (u8, SeccompCmpOp, c_int);

/// Without `unix_sockets`, the only Unix sockets are connected pairs.
pub fn restrict(unix_sockets: bool) -> Result<(), Error> {
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].into_iter();
    let families = families.chain(unix_sockets.then_some(libc::AF_UNIX));
    // Landlock sees only plain TCP, yet MPTCP and SMC fall back to it.
    let protocols = |family| {
        vec![
            (0, Eq, family),
            (2, Ne, 0),
            (2, Ne, libc::IPPROTO_TCP),
            (2, Ne, libc::IPPROTO_UDP),
        ]
    };
    let sockets = vec![
        families.map(|family| (0, Ne, family)).collect(),
        protocols(libc::AF_INET),
        protocols(libc::AF_INET6),
        vec![(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)],
    ];
    // One end of a datagram pair can still send to any path.
    let datagrams =
        [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| vec![(1, MaskedEq(SOCKET_TYPE), kind)]);
    let pairs = datagrams
        .into_iter()
        .filter(|_| !unix_sockets)
        .chain([vec![(0, Ne, libc::AF_UNIX)]]);
    // TCP Fast Open connects without `connect`.
    let fast_open = |flags| {
        vec![vec![(
            flags,
            MaskedEq(libc::MSG_FASTOPEN as u64),
            libc::MSG_FASTOPEN,
        )]]
    };

    let mut refused = BTreeMap::from(NEVER.map(|call| (call, Vec::new())));
    for (call, cases) in [
        (libc::SYS_socket, sockets),
        (libc::SYS_socketpair, pairs.collect()),
        (libc::SYS_sendto, fast_open(3)),
        (libc::SYS_sendmsg, fast_open(2)),
        (libc::SYS_sendmmsg, fast_open(3)),
        // Lowering another process's limit on CPU time has the kernel kill it.
        (libc::SYS_prlimit64, vec![vec![(0, Ne, 0)]]),
    ] {
        refused.insert(call, cases.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    let filter = SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        SeccompAction::Errno(REFUSAL),
        ARCH.try_into()?,
    )?;
    seccompiler::apply_filter(&[no_x32(), BpfProgram::try_from(filter)?].concat())
}

fn rule(conditions: Vec<Condition>) -> Result<SeccompRule, Error> {
    let condition = |(index, comparison, value): Condition| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64)
    };
    Ok(SeccompRule::new(
        conditions
            .into_iter()
            .map(condition)
            .collect::<Result<_, _>>()?,
    )?)
}

/// Refuses x32 calls. They pass the library's architecture check, since x32 reports as x86-64.
fn no_x32() -> BpfProgram {
    let step = |code: u32, jf, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32_CALLS),
        step(
            libc::BPF_RET | libc::BPF_K,
            0,
            libc::SECCOMP_RET_ERRNO | REFUSAL,
        ),
    ]
}

#[cfg(test)]
mod tests {
    use std::{
        net::{TcpListener, UdpSocket},
        os::unix::net::{UnixDatagram, UnixStream},
    };

    #[test]
    fn where_landlock_cannot_confine_unix_sockets_only_pairs_are_left() {
        for allowed in [true, false] {
            let probing = std::thread::spawn(move || {
                super::restrict(allowed).unwrap();
                assert_eq!(
                    [
                        UnixDatagram::unbound().is_ok(),
                        UnixDatagram::pair().is_ok()
                    ],
                    [allowed; 2]
                );
                assert!(UnixStream::pair().is_ok());
                assert!(
                    TcpListener::bind("127.0.0.1:0").is_ok()
                        && UdpSocket::bind("127.0.0.1:0").is_ok()
                );
            });
            probing.join().unwrap();
        }
    }
}
