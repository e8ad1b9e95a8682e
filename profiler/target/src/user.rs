//! Acts with a process's rights in place of ours.

use std::io;

use rustix::process::{self, DumpableBehavior, Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::procfs::numbers_in_status;

pub(crate) struct User {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    /// The real and the saved user id, to which the process can switch at will.
    other_uids: [u32; 2],
}

/// Until this guard is dropped, this thread has another user's ids. The other threads keep ours.
pub(crate) struct Acting {
    earlier: User,
    was_dumpable: DumpableBehavior,
}

impl User {
    /// The user in the text of a `status` file.
    pub(crate) fn of(status: &[u8]) -> Option<Self> {
        let &[real_uid, uid, saved_uid] = numbers_in_status(status, "Uid").first_chunk()?;
        let &[_real_gid, gid] = numbers_in_status(status, "Gid").first_chunk()?;
        Some(Self {
            uid: Uid::from_raw(uid),
            gid: Gid::from_raw(gid),
            groups: numbers_in_status(status, "Groups").into_iter().map(Gid::from_raw).collect(),
            other_uids: [real_uid, saved_uid],
        })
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

    /// Whether a file with this owner is trusted to describe the user's processes.
    pub(crate) fn trusts(&self, owner: u32) -> bool {
        // This thread may be acting as the user, so our effective id would not do.
        let our_real_uid = process::getuid().as_raw();
        owner == self.uid.as_raw() || self.other_uids.contains(&owner) || owner == 0 || owner == our_real_uid
    }

    /// Takes on the user's ids, if they are not ours already. It fails if we lack the right to change our user.
    pub(crate) fn act(&self) -> io::Result<Option<Acting>> {
        if self.is_ours() && self.gid == process::getegid() {
            return Ok(None);
        }
        let acting = Acting { earlier: Self::ours(), was_dumpable: process::dumpable_behavior()? };
        // If we may not change groups, we keep ours, which grant nothing that we did not have already.
        let _ = set_thread_groups(&self.groups);
        let _ = set_thread_res_gid(None, self.gid, None);
        set_thread_res_uid(None, self.uid, None)?;
        Ok(Some(acting))
    }
}

impl Drop for Acting {
    fn drop(&mut self) {
        // Our real and saved ids are unchanged, so we may switch back. Restoring the groups fails only if changing
        // them failed too.
        let _ = set_thread_res_uid(None, self.earlier.uid, None);
        let _ = set_thread_res_gid(None, self.earlier.gid, None);
        let _ = set_thread_groups(&self.earlier.groups);
        // A change of ids makes the process undumpable, which closes our directory in `/proc` to others. The programs
        // that we start must open a descriptor of ours through that directory.
        let _ = process::set_dumpable_behavior(self.was_dumpable);
    }
}
