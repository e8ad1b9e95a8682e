//! Acts with a process's rights in place of ours.

use std::io;

use procfs_core::process::Status;
use rustix::process::{self, DumpableBehavior, Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

pub(crate) struct User {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    /// Its real and its saved id. It can become these at will.
    other_uids: [u32; 2],
}

/// While it lives, this thread has another user's ids. The other threads keep ours.
pub(crate) struct Acting {
    earlier: User,
    was_dumpable: DumpableBehavior,
}

impl User {
    pub(crate) fn of(status: &Status) -> Self {
        Self {
            uid: Uid::from_raw(status.euid),
            gid: Gid::from_raw(status.egid),
            groups: status.groups.iter().map(|&group| Gid::from_raw(group)).collect(),
            other_uids: [status.ruid, status.suid],
        }
    }

    pub(crate) fn ours() -> Self {
        Self {
            uid: process::geteuid(),
            gid: process::getegid(),
            groups: process::getgroups().unwrap_or_default(),
            other_uids: [process::getuid().as_raw(); 2],
        }
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.uid == process::geteuid()
    }

    /// Whether a file with this owner may speak for the user's processes.
    pub(crate) fn trusts(&self, owner: u32) -> bool {
        // Our real id, since this thread may be acting for the user.
        [self.uid.as_raw(), 0, process::getuid().as_raw()].contains(&owner)
            || self.other_uids.contains(&owner)
    }

    /// Takes on the user's ids, if they are not ours already. It fails if we lack the right to change our user.
    pub(crate) fn act(&self) -> io::Result<Option<Acting>> {
        if self.is_ours() && self.gid == process::getegid() {
            return Ok(None);
        }
        let acting = Acting { earlier: Self::ours(), was_dumpable: process::dumpable_behavior()? };
        // Without the right to change groups, ours give no more than we could have without this.
        let _ = set_thread_groups(&self.groups);
        let _ = set_thread_res_gid(None, self.gid, None);
        set_thread_res_uid(None, self.uid, None)?;
        Ok(Some(acting))
    }
}

impl Drop for Acting {
    fn drop(&mut self) {
        // Our real and saved ids have stayed, so the way back is open. The groups fail only where they did before.
        let _ = set_thread_res_uid(None, self.earlier.uid, None);
        let _ = set_thread_res_gid(None, self.earlier.gid, None);
        let _ = set_thread_groups(&self.earlier.groups);
        // Any change of ids closes our `/proc` to others, and the programs that we start find their mailbox there.
        let _ = process::set_dumpable_behavior(self.was_dumpable);
    }
}
