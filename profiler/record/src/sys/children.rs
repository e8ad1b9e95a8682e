use std::mem;

/// A child that has ended and has not been collected: the one with this pid, or else any.
pub(crate) fn ended_child(pid: Option<u32>) -> Option<u32> {
    let (kind, id) = pid.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid));
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WNOTHREAD;
    // SAFETY: zeros are a valid `siginfo_t`, and the pointer is valid for the call.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let has_news = libc::waitid(kind, id, &mut info, options) == 0 && info.si_pid() != 0;
        let has_ended = matches!(info.si_code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED);
        (has_news && has_ended).then(|| info.si_pid().cast_unsigned())
    }
}
