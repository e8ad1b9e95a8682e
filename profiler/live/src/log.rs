//! A service's messages. Standard error may be a pipe that nobody reads, and that must hold up neither the service's
//! start nor its signals.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use jitperf_record::with_signals_blocked;

/// While this many messages wait, further messages are dropped.
const MOST_WAITING: usize = 1000;
/// At the end, the messages that still wait get this long to be written.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Writes to standard error from a thread of its own, or directly if there is no room for a thread.
pub struct BackgroundLog {
    messages: Option<SyncSender<Vec<u8>>>,
    /// This channel is disconnected when the thread has written all messages.
    done: Receiver<()>,
}

impl BackgroundLog {
    /// Starts the thread.
    pub fn start() -> Self {
        let (messages, waiting) = mpsc::sync_channel::<Vec<u8>>(MOST_WAITING);
        let (alive, done) = mpsc::channel();
        let write_all = move || {
            for message in waiting {
                // There is nowhere to report a failure.
                let _ = io::stderr().write_all(&message);
            }
            drop(alive);
        };
        let thread = with_signals_blocked(|| thread::Builder::new().name("log".into()).spawn(write_all));
        Self { messages: thread.is_ok().then_some(messages), done }
    }
}

impl Write for BackgroundLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(messages) = &self.messages else { return io::stderr().write(bytes) };
        messages.try_send(bytes.to_vec()).map_err(|_| io::ErrorKind::WouldBlock)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for BackgroundLog {
    fn drop(&mut self) {
        self.messages = None;
        let _ = self.done.recv_timeout(LAST_WAIT);
    }
}
