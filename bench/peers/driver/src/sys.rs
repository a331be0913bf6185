//! The Linux system calls that the standard library lacks.

use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, mem};

/// Every core that an affinity mask can name.
pub const ALL_CORES: Range<usize> = 0..libc::CPU_SETSIZE as usize;

/// Keeps this process on `cores`.
pub fn pin(cores: Range<usize>) -> io::Result<()> {
    // SAFETY: a zeroed cpu_set_t is the empty set, and the size passed is its own.
    let outcome = unsafe {
        let mut set = mem::zeroed();
        cores.for_each(|core| libc::CPU_SET(core, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Makes the child run on `cores`, and die with this process.
pub fn confine(command: &mut Command, cores: Range<usize>) {
    // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            pin(cores.clone())
        });
    }
}

/// The unit of the CPU times in `/proc`, in microseconds.
pub fn tick_us() -> f64 {
    // SAFETY: sysconf has no preconditions.
    1e6 / unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as f64
}

/// Descriptors that are watched for input.
pub struct Watch(Vec<libc::pollfd>);

impl Watch {
    pub fn new<'a>(sources: impl IntoIterator<Item = &'a (impl AsRawFd + 'a)>) -> Self {
        let watch = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        Self(sources.into_iter().map(AsRawFd::as_raw_fd).map(watch).collect())
    }

    /// The positions of those that can be read now. It never sleeps: waking the driver would be
    /// counted as the server's work.
    pub fn ready(&mut self) -> impl Iterator<Item = usize> {
        // SAFETY: the pointer and the length are the vector's own.
        unsafe { libc::poll(self.0.as_mut_ptr(), self.0.len() as _, 0) };
        self.0.iter().enumerate().filter(|(_, source)| source.revents != 0).map(|(at, _)| at)
    }
}
