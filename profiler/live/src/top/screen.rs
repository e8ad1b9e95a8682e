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

use super::LatestStacks;
use super::browser::{Browser, KEYS};

/// How often the wait for a key is broken off, to look for samples.
const TICK: Duration = Duration::from_millis(100);
/// The caption, the heading and the keys.
const FIXED_ROWS: usize = 3;

/// The terminal in raw mode, on its alternate screen. Dropping this restores the terminal.
struct Screen;

impl Screen {
    fn take() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide)?;
        Ok(screen)
    }

    fn draw(&self, browser: &Browser) -> io::Result<()> {
        // A terminal that nobody has given a size has 0 by 0.
        let (width, height) =
            terminal::size().ok().filter(|&(width, height)| width > 0 && height > 0).unwrap_or((80, 24));
        let lines = lines(browser, usize::from(height).saturating_sub(FIXED_ROWS));
        let mut out = Vec::new();
        for (y, ScreenLine { text, style }) in (0..height).zip(lines) {
            // Each line is written over the old one. Clearing it first would make it flicker.
            let text = clipped(&text, width.into());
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

struct ScreenLine {
    text: String,
    style: Attribute,
}

/// The lines of a screen that has room for this many rows of the table.
fn lines(browser: &Browser, room: usize) -> Vec<ScreenLine> {
    let table = &browser.table;
    let paused = if browser.is_paused { "PAUSED  " } else { "" };
    let mut lines = vec![
        ScreenLine { text: format!("{paused}{}", table.caption), style: Attribute::Bold },
        ScreenLine { text: table.heading.to_owned(), style: Attribute::Bold },
    ];
    // The table scrolls just so far that the chosen row is on the screen.
    let first = (browser.chosen + 1).saturating_sub(room);
    for index in first..first + room {
        lines.push(match table.rows.get(index) {
            Some(row) if index == browser.chosen => {
                ScreenLine { text: row.text.clone(), style: Attribute::Reverse }
            }
            Some(row) => ScreenLine { text: row.text.clone(), style: Attribute::Reset },
            None => ScreenLine { text: String::new(), style: Attribute::Reset },
        });
    }
    lines.push(ScreenLine { text: KEYS.to_owned(), style: Attribute::Dim });
    lines
}

/// The start of the text that fits into this many columns.
fn clipped(text: &str, columns: usize) -> &str {
    let mut width = 0;
    for (index, letter) in text.char_indices() {
        width += letter.width().unwrap_or(0);
        if width > columns {
            return &text[..index];
        }
    }
    text
}

/// Waits for a key or a new size. crossterm would read a terminal that has hung up for ever, so we first check
/// for that ourselves.
fn has_event() -> Result<bool> {
    let input = io::stdin();
    for timeout in [Duration::ZERO, TICK] {
        let mut terminal = [PollFd::new(&input, PollFlags::IN)];
        // A new size interrupts the wait, which is no error.
        let _ = poll(&mut terminal, timeout.try_into().ok().as_ref());
        ensure!(!terminal[0].revents().intersects(PollFlags::HUP | PollFlags::ERR), "the terminal has gone");
        if event::poll(Duration::ZERO)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Runs until the sampling has ended, and gives its last samples. The keys that quit set `stop`.
pub(super) fn show(
    latest: &LatestStacks,
    view: jitperf_report::ReportOptions,
    stop: &AtomicBool,
) -> Result<Option<Stacks>> {
    // The terminal is ours and not the program's, and so are its signals.
    jitperf_record::unblock_signals(&[libc::SIGWINCH, libc::SIGTTIN, libc::SIGTTOU]);
    let screen = Screen::take()?;
    let mut browser = Browser::new(view)?;
    let mut has_changed = true;
    loop {
        let update = latest.take(Duration::ZERO);
        if let Some(stacks) = update.stacks {
            browser.receive(stacks)?;
            has_changed |= !browser.is_paused;
        }
        if update.has_sampling_ended {
            return Ok(Some(browser.into_stacks()));
        }
        if has_changed {
            screen.draw(&browser)?;
        }
        has_changed = has_event()?;
        if has_changed && let Event::Key(key) = event::read()? {
            let is_ctrl_c = key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL);
            if is_ctrl_c || key.code == KeyCode::Char('q') {
                stop.store(true, Relaxed);
            } else {
                browser.press(key.code, latest)?;
            }
        }
    }
}
