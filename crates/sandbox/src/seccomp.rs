//! The system calls that a sandbox refuses, as seccomp programs.

use libc::{c_long, c_uint};

/// Newer than the `libc` crate's list for Arm.
const SYS_FCHMODAT2: c_long = 452;
const SET_ID: u32 = libc::S_ISUID | libc::S_ISGID;
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// x32 calls have the same architecture, and numbers from here up.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;

/// A test of the low half of one argument, which is all that the kernel reads of these.
#[derive(Clone, Copy)]
enum Test {
    Is(u32, u32),
    HasAnyOf(u32, u32),
}

use Test::{HasAnyOf, Is};

/// What every sandbox refuses.
pub(crate) fn base() -> Vec<u8> {
    let mut program = Program::new();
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
    always.into_iter().for_each(|call| program.refuse(call, &[], libc::EPERM));
    // A filter cannot read their arguments. Told that they are absent, programs use the older calls.
    for call in [libc::SYS_clone3, libc::SYS_openat2, libc::SYS_io_uring_setup] {
        program.refuse(call, &[], libc::ENOSYS);
    }
    let creating = (libc::O_CREAT | libc::O_TMPFILE & !libc::O_DIRECTORY) as u32;
    let conditional: &[(c_long, &[Test])] = &[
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
    conditional.iter().for_each(|(call, tests)| program.refuse(*call, tests, libc::EPERM));
    program.finish()
}

/// Refuses every Unix socket that could be aimed at a path. A connected pair cannot be, unless it
/// is for datagrams, as both types with the second bit set are.
pub(crate) fn unix_sockets() -> Vec<u8> {
    let mut program = Program::new();
    program.refuse(libc::SYS_socket, &[Is(0, libc::AF_UNIX as u32)], libc::EACCES);
    program.refuse(libc::SYS_socketpair, &[HasAnyOf(1, 0b10)], libc::EACCES);
    program.finish()
}

/// Between rules, the accumulator holds the call's number.
struct Program(Vec<u8>);

impl Program {
    const LOAD: u32 = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
    const NUMBER: u32 = 0;

    fn new() -> Self {
        let mut program = Self(Vec::new());
        program.push(Self::LOAD, 4, 0, 0);
        program.push(libc::BPF_JMP | libc::BPF_JEQ, ARCHITECTURE, 0, 2);
        program.push(Self::LOAD, Self::NUMBER, 0, 0);
        program.push(libc::BPF_JMP | libc::BPF_JGE, FOREIGN_NUMBERS, 0, 1);
        program.push(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0);
        program
    }

    /// Fails `call` with `errno` if all of `tests` hold.
    fn refuse(&mut self, call: c_long, tests: &[Test], errno: i32) {
        let mut left = 2 * tests.len() as u8 + 1;
        let reload = !tests.is_empty();
        self.push(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 0, left + u8::from(reload));
        for &test in tests {
            let (comparison, argument, value) = match test {
                Is(argument, value) => (libc::BPF_JEQ, argument, value),
                HasAnyOf(argument, bits) => (libc::BPF_JSET, argument, bits),
            };
            left -= 2;
            self.push(Self::LOAD, 16 + 8 * argument, 0, 0);
            self.push(libc::BPF_JMP | comparison, value, 0, left);
        }
        self.push(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32, 0, 0);
        if reload {
            self.push(Self::LOAD, Self::NUMBER, 0, 0);
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.push(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
        self.0
    }

    fn push(&mut self, code: u32, value: u32, skip_if_true: u8, skip_if_false: u8) {
        self.0.extend((code as u16).to_ne_bytes());
        self.0.extend([skip_if_true, skip_if_false]);
        self.0.extend(value.to_ne_bytes());
    }
}
