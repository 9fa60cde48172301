//! A terminal of the sandbox's own, relayed to the person's. The sandbox never holds theirs.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::thread::JoinHandle;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, Termios};

/// Dropping it waits for the last output, and puts the person's terminal back as it was.
pub struct Terminal {
    ours: File,
    before: Termios,
    output: Option<JoinHandle<()>>,
}

impl Terminal {
    /// The terminal and the end for the sandbox, if this process is in the foreground of one.
    pub fn open() -> io::Result<Option<(Self, File)>> {
        let in_front = termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
        if !in_front || !io::stdout().is_terminal() || !io::stderr().is_terminal() {
            return Ok(None);
        }
        let ours = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?);
        rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
        pty::grantpt(&ours)?;
        pty::unlockpt(&ours)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
        let before = termios::tcgetattr(io::stdin())?;
        termios::tcsetattr(&theirs, OptionalActions::Now, &before)?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;

        let (keys, screen) = (ours.try_clone()?, ours.try_clone()?);
        std::thread::spawn(move || relay(io::stdin(), keys));
        let output = Some(std::thread::spawn(move || relay(screen, io::stdout())));
        let terminal = Self { ours, before, output };
        terminal.resize();
        Ok(Some((terminal, theirs.into())))
    }

    /// Gives it the size that the person's terminal has now.
    pub fn resize(&self) {
        let size = termios::tcgetwinsize(io::stdin());
        let _ = size.and_then(|size| termios::tcsetwinsize(&self.ours, size));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.output.take().map(JoinHandle::join);
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.before);
    }
}

/// Unlike `io::copy`, it holds nothing back until the end of a line.
fn relay(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..length]).and_then(|()| to.flush()).is_ok()
    {}
}
