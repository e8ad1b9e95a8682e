//! The terminal.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Attribute, Print, SetAttribute};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use jitperf_stacks::Stacks;
use rustix::event::{PollFd, PollFlags, poll};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Feed;
use super::browser::{Browser, KEYS};

/// How often the wait for a key is broken off, to look for samples.
const TICK: Duration = Duration::from_millis(100);
/// The caption, the heading and the keys.
const FIXED_ROWS: usize = 3;

/// It is given back as it was when this is dropped.
struct Screen;

impl Screen {
    fn take() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide).map(|()| screen)
    }

    fn draw(&self, Browser { table, chosen, is_paused, .. }: &Browser) -> io::Result<()> {
        // A terminal that nobody has given a size has 0 by 0.
        let (width, height) =
            terminal::size().ok().filter(|size| size.0 > 0 && size.1 > 0).unwrap_or((80, 24));
        let room = usize::from(height).saturating_sub(FIXED_ROWS);
        let caption = format!("{}{}", if *is_paused { "PAUSED  " } else { "" }, table.caption);
        let style = |index| if index == *chosen { Attribute::Reverse } else { Attribute::Reset };
        let rows = table.rows.iter().enumerate().map(|(index, row)| (&*row.text, style(index)));
        let rows = rows
            .skip((chosen + 1).saturating_sub(room))
            .chain(std::iter::repeat(("", Attribute::Reset)))
            .take(room);
        let lines = [(&*caption, Attribute::Bold), (table.heading, Attribute::Bold)]
            .into_iter()
            .chain(rows)
            .chain([(KEYS, Attribute::Dim)]);
        let mut out = Vec::new();
        for (y, (text, style)) in (0..height).zip(lines) {
            // Each line is written over the old one. Clearing it first would make it flicker.
            let text = clipped(text, width.into());
            queue!(out, cursor::MoveTo(0, y), SetAttribute(style), Print(text))?;
            queue!(out, SetAttribute(Attribute::Reset))?;
            // After a full line the cursor is still on the last letter, which would be erased.
            if text.width() < width.into() {
                queue!(out, Clear(ClearType::UntilNewLine))?;
            }
        }
        io::stdout().write_all(&out).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), cursor::Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

fn clipped(text: &str, mut columns: usize) -> &str {
    let is_beyond =
        |letter: char| columns.checked_sub(letter.width().unwrap_or(0)).map(|rest| columns = rest).is_none();
    &text[..text.find(is_beyond).unwrap_or(text.len())]
}

/// Waits for a key or a new size. crossterm would read a terminal that has hung up for ever, so it is asked only
/// about one that has not.
fn has_event() -> Result<bool> {
    let input = io::stdin();
    for patience in [Duration::ZERO, TICK] {
        let mut terminal = [PollFd::new(&input, PollFlags::IN)];
        let _unless_resized = poll(&mut terminal, patience.try_into().ok().as_ref());
        ensure!(!terminal[0].revents().intersects(PollFlags::HUP | PollFlags::ERR), "the terminal has gone");
        if event::poll(Duration::ZERO)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Runs until the sampling has ended, and gives its last samples. The keys that quit set `stop`.
pub(super) fn show(
    feed: &Feed,
    view: jitperf_report::ReportOptions,
    stop: &AtomicBool,
) -> Result<Option<Stacks>> {
    // The terminal is ours and not the program's, and so are its signals.
    jitperf_record::unblock_signals(&[libc::SIGWINCH, libc::SIGTTIN, libc::SIGTTOU]);
    let (screen, mut browser) = (Screen::take()?, Browser::new(view)?);
    let mut has_changed = true;
    loop {
        let (stacks, has_ended) = feed.take(Duration::ZERO);
        if let Some(stacks) = stacks {
            browser.receive(stacks)?;
            has_changed |= !browser.is_paused;
        }
        if has_ended {
            return Ok(Some(browser.into_stacks()));
        } else if has_changed {
            screen.draw(&browser)?;
        }
        has_changed = has_event()?;
        if has_changed && let Event::Key(key) = event::read()? {
            match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
                (KeyCode::Char('q'), _) | (KeyCode::Char('c'), true) => stop.store(true, Relaxed),
                (code, _) => browser.press(code, feed)?,
            }
        }
    }
}
