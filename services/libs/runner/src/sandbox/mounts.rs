//! Makes all files read-only for this process, but for its own. Landlock does not govern modes, owners,
//! times or extended attributes, and a read-only mount does.

use std::{
    env,
    ffi::OsString,
    fs, io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::statvfs::{FsFlags, statvfs},
    unistd::{getegid, geteuid},
};

const NONE: Option<&Path> = None;

/// The process must have only one thread.
pub fn protect_all_but(writable: &[PathBuf]) -> io::Result<()> {
    let cwd = env::current_dir()?;
    enter_namespace()?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    let table = fs::read("/proc/self/mounts")?;
    // A device can be written on a read-only mount too.
    let writable = Vec::from_iter(writable.iter().filter(|it| it.is_dir() || it.is_file()));
    for path in &writable {
        mount(
            Some(*path),
            *path,
            NONE,
            MsFlags::MS_BIND | MsFlags::MS_REC,
            NONE,
        )?;
    }
    let lines = table.split(|byte| *byte == b'\n');
    let points = lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(1).map(unescape));
    for point in points.filter(|point| !writable.iter().any(|it| point.starts_with(it))) {
        match make_read_only(&point) {
            // What this process cannot reach, or another mount hides, it cannot change either.
            Ok(()) | Err(Errno::EACCES | Errno::ENOENT | Errno::EINVAL) => {}
            Err(cause) => return Err(cause.into()),
        }
    }
    // The folder that it is in lies on a mount that has been covered.
    env::set_current_dir(cwd)
}

/// Root gets no user namespace, where it would lose its rights over other users' files.
fn enter_namespace() -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    if user.is_root() {
        return Ok(unshare(CloneFlags::CLONE_NEWNS)?);
    }
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// The kernel refuses a remount that would drop one of the mount's other restrictions.
fn make_read_only(point: &Path) -> nix::Result<()> {
    let found = statvfs(point)?.flags();
    let mut flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY;
    flags.set(MsFlags::MS_NOSUID, found.contains(FsFlags::ST_NOSUID));
    flags.set(MsFlags::MS_NODEV, found.contains(FsFlags::ST_NODEV));
    flags.set(MsFlags::MS_NOEXEC, found.contains(FsFlags::ST_NOEXEC));
    mount(NONE, point, NONE, flags, NONE)
}

/// The table writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}
