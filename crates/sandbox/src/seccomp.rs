//! The system calls that a sandbox refuses, as seccomp programs.

use std::collections::BTreeMap;

use libc::{c_long, c_uint};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

/// Newer than the `libc` crate's list for Arm.
const SYS_FCHMODAT2: c_long = 452;
const SET_ID: u32 = libc::S_ISUID | libc::S_ISGID;
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// x32 calls have the same architecture, and numbers from here up.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;

/// A test of the low half of one argument, which is all that the kernel reads of these.
#[derive(Clone, Copy)]
enum ArgumentTest {
    Is(u8, u32),
    HasAnyOf(u8, u32),
}

use ArgumentTest::{HasAnyOf, Is};

/// A system call, refused if all of the tests hold.
type RefusedCall<'a> = (c_long, &'a [ArgumentTest]);

/// What every sandbox refuses. Each program answers with one error number.
pub(crate) fn base() -> [Vec<u8>; 2] {
    let always = [
        // New namespaces would give capabilities, and with them much of the kernel.
        libc::SYS_unshare,
        libc::SYS_setns,
        libc::SYS_mount,
        libc::SYS_umount2,
        libc::SYS_pivot_root,
        libc::SYS_open_by_handle_at,
        libc::SYS_ptrace,
        libc::SYS_process_vm_readv,
        libc::SYS_process_vm_writev,
        libc::SYS_pidfd_getfd,
        // Keyrings and the kernel's log belong to no namespace.
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_syslog,
        libc::SYS_bpf,
        libc::SYS_perf_event_open,
        libc::SYS_userfaultfd,
    ];
    // A filter cannot read their arguments. Told that they are absent, programs use the older calls.
    let absent = [libc::SYS_clone3, libc::SYS_openat2, libc::SYS_io_uring_setup];
    let creating = (libc::O_CREAT | libc::O_TMPFILE & !libc::O_DIRECTORY) as u32;
    let conditional: &[RefusedCall] = &[
        (libc::SYS_clone, &[HasAnyOf(0, libc::CLONE_NEWUSER as u32)]),
        // These type into a terminal.
        (libc::SYS_ioctl, &[Is(1, libc::TIOCSTI as c_uint)]),
        (libc::SYS_ioctl, &[Is(1, libc::TIOCLINUX as c_uint)]),
        // It reaches the hypervisor from any network namespace.
        (libc::SYS_socket, &[Is(0, libc::AF_VSOCK as u32)]),
        // A set-id program left in the workspace would lend Doorward's user to whoever runs it.
        (libc::SYS_fchmod, &[HasAnyOf(1, SET_ID)]),
        (libc::SYS_fchmodat, &[HasAnyOf(2, SET_ID)]),
        (SYS_FCHMODAT2, &[HasAnyOf(2, SET_ID)]),
        (libc::SYS_mknodat, &[HasAnyOf(2, SET_ID)]),
        (libc::SYS_openat, &[HasAnyOf(2, creating), HasAnyOf(3, SET_ID)]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, &[HasAnyOf(1, SET_ID)]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mknod, &[HasAnyOf(1, SET_ID)]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, &[HasAnyOf(1, SET_ID)]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, &[HasAnyOf(1, creating), HasAnyOf(2, SET_ID)]),
    ];
    let forbidden = [&always.map(|call| (call, &[][..])), conditional].concat();
    [program(&forbidden, libc::EPERM), program(&absent.map(|call| (call, &[][..])), libc::ENOSYS)]
}

/// Refuses every Unix socket that could be aimed at a path. A connected pair cannot be, unless it
/// is for datagrams, as both types with the second bit set are.
pub(crate) fn unix_sockets() -> Vec<u8> {
    let refused: [RefusedCall; 2] = [
        (libc::SYS_socket, &[Is(0, libc::AF_UNIX as u32)]),
        (libc::SYS_socketpair, &[HasAnyOf(1, 0b10)]),
    ];
    program(&refused, libc::EACCES)
}

/// A program that fails the `refused` calls with `errno`, in the kernel's own layout.
fn program(refused: &[RefusedCall], errno: i32) -> Vec<u8> {
    let filter = compile(refused, errno).expect("the tables above make a valid filter");
    let mut bytes = Vec::new();
    for sock_filter { code, jt, jf, k } in refuse_foreign_calls().into_iter().chain(filter) {
        bytes.extend(code.to_ne_bytes());
        bytes.extend([jt, jf]);
        bytes.extend(k.to_ne_bytes());
    }
    bytes
}

fn compile(refused: &[RefusedCall], errno: i32) -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for &(call, tests) in refused {
        // A call with no rules is refused whatever its arguments.
        let rules = rules.entry(call).or_default();
        for conditions in alternatives(tests)?.into_iter().filter(|it| !it.is_empty()) {
            rules.push(SeccompRule::new(conditions)?);
        }
    }
    let (refuse, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH);
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture.try_into()?)?.try_into()
}

/// Each way in which all of `tests` can hold. `seccompiler` tests for one bit at a time.
fn alternatives(tests: &[ArgumentTest]) -> Result<Vec<Vec<SeccompCondition>>, BackendError> {
    let Some((&test, rest)) = tests.split_first() else { return Ok(vec![Vec::new()]) };
    let (argument, comparisons) = match test {
        Is(argument, value) => (argument, vec![(SeccompCmpOp::Eq, u64::from(value))]),
        HasAnyOf(argument, bits) => {
            let bits = (0..32).map(|shift| 1 << shift).filter(|bit| u64::from(bits) & bit != 0);
            (argument, bits.map(|bit| (SeccompCmpOp::MaskedEq(bit), bit)).collect())
        }
    };
    let mut all = Vec::new();
    for (operator, value) in comparisons {
        let first = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operator, value)?;
        all.extend(
            alternatives(rest)?.into_iter().map(|rest| [vec![first.clone()], rest].concat()),
        );
    }
    Ok(all)
}

/// Answers calls of another architecture, and x32 calls, with `ENOSYS`. It leads every program,
/// because `seccompiler` would kill the process for the first kind and allow the second.
fn refuse_foreign_calls() -> [sock_filter; 5] {
    const LOAD: u32 = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
    let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    [
        instruction(LOAD, std::mem::offset_of!(libc::seccomp_data, arch) as u32, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, ARCHITECTURE, 0, 2),
        instruction(LOAD, std::mem::offset_of!(libc::seccomp_data, nr) as u32, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE, FOREIGN_NUMBERS, 0, 1),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0),
    ]
}
