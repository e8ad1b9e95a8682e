//! What the keys have chosen, and the table that follows from it.

use anyhow::Result;
use crossterm::event::KeyCode;
use jitperf_report::ReportOptions;
use jitperf_report::Table;
use jitperf_stacks::Stacks;

use super::Feed;

pub(super) const KEYS: &str =
    "↑↓ choose  Enter callers  ← back  p pause  r reset  s sort  a all frames  q quit";
const MOST_ROWS: usize = 1000;
const PAGE: usize = 20;

pub(super) struct Browser {
    view: ReportOptions,
    stacks: Stacks,
    /// The newest samples, while the display is paused.
    unseen: Option<Stacks>,
    /// The functions whose callers have been opened, the last one last.
    opened: Vec<String>,
    pub(super) is_paused: bool,
    pub(super) table: Table,
    pub(super) chosen: usize,
    /// Once the user has moved, the choice follows its function as the rows change places.
    followed: Option<String>,
}

impl Browser {
    pub(super) fn new(mut view: ReportOptions) -> Result<Self> {
        view.rows = MOST_ROWS;
        let (stacks, unseen, opened, followed) = Default::default();
        let table = super::table(&stacks, &view)?;
        Ok(Self { view, stacks, unseen, opened, is_paused: false, table, chosen: 0, followed })
    }

    pub(super) fn receive(&mut self, stacks: Stacks) -> Result<()> {
        self.unseen = Some(stacks);
        if self.is_paused { Ok(()) } else { self.refresh() }
    }

    pub(super) fn into_stacks(self) -> Stacks {
        self.unseen.unwrap_or(self.stacks)
    }

    pub(super) fn press(&mut self, key: KeyCode, feed: &Feed) -> Result<()> {
        match key {
            KeyCode::Up | KeyCode::Char('k') => return self.choose(self.chosen.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => return self.choose(self.chosen + 1),
            KeyCode::PageUp => return self.choose(self.chosen.saturating_sub(PAGE)),
            KeyCode::PageDown => return self.choose(self.chosen + PAGE),
            KeyCode::Enter | KeyCode::Right | KeyCode::Char('c') => {
                let function = self.table.rows.get(self.chosen).map(|row| row.function.clone());
                self.opened.extend(function.filter(|function| !function.is_empty()));
                self.followed = None;
            }
            KeyCode::Left | KeyCode::Esc | KeyCode::Backspace => self.followed = self.opened.pop(),
            KeyCode::Char('p' | ' ') => self.is_paused ^= true,
            KeyCode::Char('s') => self.view.sort_by_total ^= true,
            KeyCode::Char('a') => self.view.all_frames ^= true,
            KeyCode::Char('r') => {
                feed.reset();
                (self.stacks.samples, self.unseen) = Default::default();
            }
            _ => return Ok(()),
        }
        self.refresh()
    }

    fn choose(&mut self, row: usize) -> Result<()> {
        self.chosen = row.min(self.table.rows.len().saturating_sub(1));
        self.followed = self.table.rows.get(self.chosen).map(|row| row.function.clone());
        Ok(())
    }

    fn refresh(&mut self) -> Result<()> {
        if let Some(stacks) = self.unseen.take_if(|_| !self.is_paused) {
            self.stacks = stacks;
        }
        self.view.callers = self.opened.last().cloned();
        self.table = super::table(&self.stacks, &self.view)?;
        self.chosen =
            self.table.rows.iter().position(|row| Some(&row.function) == self.followed.as_ref()).unwrap_or(0);
        Ok(())
    }
}
