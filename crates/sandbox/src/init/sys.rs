//! The system calls that `std` lacks. This is all of Doorward's `unsafe`.
//!
//! The numbers and layouts are those of 64-bit Linux, on x86 and Arm alike.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_long, c_ulong, c_void};
use std::io::{Error, Result};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::null;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn prctl(option: c_int, ...) -> c_int;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn capset(header: *const [u32; 2], sets: *const [u32; 6]) -> c_int;
    fn mount(
        source: *const c_char,
        target: *const c_char,
        kind: *const c_char,
        flags: c_ulong,
        data: *const c_void,
    ) -> c_int;
    fn sendmsg(socket: c_int, header: *const [usize; 7], flags: c_int) -> isize;
    fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    fn setrlimit(resource: c_int, limits: &[u64; 2]) -> c_int;
    fn wait(status: &mut c_int) -> c_int;
    safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    pub safe fn kill(process: c_int, signal: c_int) -> c_int;
    pub safe fn getpgid(process: c_int) -> c_int;
}

fn checked(result: impl Into<i64>) -> Result<i64> {
    Some(result.into()).filter(|&result| result >= 0).ok_or_else(Error::last_os_error)
}

/// Takes charge of an inherited descriptor. Each may be taken once.
pub fn inherited(fd: RawFd) -> OwnedFd {
    // SAFETY: it was open when the process began, and nothing else in it knows the number.
    unsafe { OwnedFd::from_raw_fd(fd) }
}

/// Keeps other processes of the same user out of this one's memory and descriptors.
pub fn become_private() -> Result<()> {
    const SET_DUMPABLE: c_int = 4;
    // SAFETY: it takes only numbers.
    checked(unsafe { prctl(SET_DUMPABLE, 0_u64) }).map(drop)
}

pub fn take_terminal() -> Result<()> {
    const TIOCSCTTY: c_ulong = 0x540e;
    // SAFETY: it takes only numbers.
    checked(unsafe { ioctl(0, TIOCSCTTY, 0) }).map(drop)
}

/// A device on a read-only mount can still be written, but its mode cannot be changed.
pub fn remount_read_only(path: &CStr) -> Result<()> {
    const BIND_REMOUNT_NOEXEC_NOSUID_RDONLY: c_ulong = 0x1000 | 0x20 | 0x8 | 0x2 | 0x1;
    let flags = BIND_REMOUNT_NOEXEC_NOSUID_RDONLY;
    // SAFETY: a remount reads only the target, which ends in NUL.
    checked(unsafe { mount(null(), path.as_ptr(), null(), flags, null()) }).map(drop)
}

/// Gives up the two capabilities that root was lent, for good.
pub fn drop_capabilities() -> Result<()> {
    const CAPBSET_DROP: c_int = 24;
    const SYS_ADMIN_AND_SETPCAP: [u64; 2] = [21, 8];
    const VERSION_3: u32 = 0x2008_0522;
    for capability in SYS_ADMIN_AND_SETPCAP {
        // SAFETY: it takes only numbers.
        checked(unsafe { prctl(CAPBSET_DROP, capability) })?;
    }
    // SAFETY: version 3 reads a header of two words, and two sets of three.
    checked(unsafe { capset(&[VERSION_3, 0], &[0; 6]) }).map(drop)
}

#[derive(Clone, Copy)]
pub enum Resource {
    Data = 2,
    Core = 4,
    Processes = 6,
}

/// Lowers a limit to `most`, unless it is lower already.
pub fn limit(resource: Resource, most: u64) -> Result<()> {
    let mut limits = [0; 2];
    // SAFETY: each call is given a soft and a hard limit.
    unsafe {
        checked(getrlimit(resource as c_int, &mut limits))?;
        checked(setrlimit(resource as c_int, &[most.min(limits[1]); 2])).map(drop)
    }
}

pub fn filter_calls(program: &[u8]) -> Result<()> {
    const SET_SECCOMP: c_int = 22;
    const MODE_FILTER: u64 = 2;
    let header = [program.len() / 8, program.as_ptr() as usize];
    // SAFETY: the header is a count of eight-byte instructions, and their address.
    checked(unsafe { prctl(SET_SECCOMP, MODE_FILTER, &header) }).map(drop)
}

/// The kernel's version of Landlock, or 0.
pub fn landlock_version() -> u32 {
    // SAFETY: asked for the version, it reads nothing.
    unsafe { syscall(444, 0_usize, 0_usize, 1_usize) }.max(0) as u32
}

pub fn landlock_ruleset(files: u64, scopes: u64) -> Result<OwnedFd> {
    let handled = [files, 0, scopes];
    // SAFETY: the size is that of `handled`, and the result is a new descriptor.
    unsafe {
        let fd = checked(syscall(444, &handled, size_of_val(&handled), 0_usize))?;
        Ok(OwnedFd::from_raw_fd(fd as RawFd))
    }
}

pub fn landlock_allow(ruleset: &OwnedFd, beneath: BorrowedFd, access: u64) -> Result<()> {
    let rule = [access, beneath.as_raw_fd() as u64];
    // SAFETY: a rule of type 1 is the access in eight bytes, then a descriptor in four.
    checked(unsafe { syscall(445, ruleset.as_raw_fd() as c_long, 1_usize, &rule, 0_usize) })
        .map(drop)
}

pub fn landlock_enforce(ruleset: &OwnedFd) -> Result<()> {
    // SAFETY: it takes only numbers.
    checked(unsafe { syscall(446, ruleset.as_raw_fd() as c_long, 0_usize) }).map(drop)
}

pub const TCP: c_int = 1;
pub const UDP: c_int = 2;

/// An IPv4 socket in this process's network.
pub fn unbound_socket(kind: c_int) -> Result<OwnedFd> {
    const INET: c_int = 2;
    let fd = checked(socket(INET, kind, 0))?;
    // SAFETY: the result is a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// Sends one byte, and `fd` with it.
pub fn send_descriptor(socket: BorrowedFd, fd: BorrowedFd) -> Result<()> {
    const SOCKET_LEVEL_RIGHTS: usize = 1 | 1 << 32;
    let data = [b"d".as_ptr() as usize, 1];
    let control = [20, SOCKET_LEVEL_RIGHTS, fd.as_raw_fd() as usize];
    let header = [0, 0, data.as_ptr() as usize, 1, control.as_ptr() as usize, 24, 0];
    // SAFETY: these are an `iovec`, a `cmsghdr` with one descriptor, and their `msghdr`.
    checked(unsafe { sendmsg(socket.as_raw_fd(), &header, 0) } as i64).map(drop)
}

/// Waits for any child, and gives its id and raw status. `None` once there is none.
pub fn reap() -> Option<(c_int, c_int)> {
    let mut status = 0;
    // SAFETY: it writes one number.
    let child = unsafe { wait(&mut status) };
    (child > 0).then_some((child, status))
}
