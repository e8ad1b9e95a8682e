//! What the keys have chosen, and the table that follows from it.

use anyhow::Result;
use crossterm::event::KeyCode;
use jitperf_report::ReportOptions;
use jitperf_report::Table;
use jitperf_stacks::Stacks;

use super::LatestStacks;

pub(super) const KEYS: &str =
    "↑↓ choose  Enter callers  ← back  p pause  r reset  s sort  a all frames  q quit";
const MOST_ROWS: usize = 1000;
const PAGE: usize = 20;

pub(super) struct Browser {
    view: ReportOptions,
    stacks: Stacks,
    /// The newest samples, while the display is paused.
    unseen: Option<Stacks>,
    /// The functions whose callers have been opened, in the order of their opening.
    opened: Vec<String>,
    pub(super) is_paused: bool,
    pub(super) table: Table,
    /// The index of the highlighted row.
    pub(super) chosen: usize,
    /// Once the user has moved, the choice follows its function as the rows change places.
    followed: Option<String>,
}

impl Browser {
    pub(super) fn new(mut view: ReportOptions) -> Result<Self> {
        view.rows = MOST_ROWS;
        let stacks = Stacks::default();
        let table = super::table(&stacks, &view)?;
        Ok(Self {
            view,
            stacks,
            unseen: None,
            opened: Vec::new(),
            is_paused: false,
            table,
            chosen: 0,
            followed: None,
        })
    }

    pub(super) fn receive(&mut self, stacks: Stacks) -> Result<()> {
        self.unseen = Some(stacks);
        if self.is_paused { Ok(()) } else { self.refresh() }
    }

    pub(super) fn into_stacks(self) -> Stacks {
        self.unseen.unwrap_or(self.stacks)
    }

    pub(super) fn press(&mut self, key: KeyCode, latest: &LatestStacks) -> Result<()> {
        let row = match key {
            KeyCode::Up | KeyCode::Char('k') => self.chosen.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.chosen + 1,
            KeyCode::PageUp => self.chosen.saturating_sub(PAGE),
            KeyCode::PageDown => self.chosen + PAGE,
            _ => return self.change_view(key, latest),
        };
        self.choose(row);
        Ok(())
    }

    fn change_view(&mut self, key: KeyCode, latest: &LatestStacks) -> Result<()> {
        match key {
            KeyCode::Enter | KeyCode::Right | KeyCode::Char('c') => {
                if let Some(row) = self.table.rows.get(self.chosen)
                    && !row.function.is_empty()
                {
                    self.opened.push(row.function.clone());
                }
                self.followed = None;
            }
            KeyCode::Left | KeyCode::Esc | KeyCode::Backspace => self.followed = self.opened.pop(),
            KeyCode::Char('p' | ' ') => self.is_paused = !self.is_paused,
            KeyCode::Char('s') => self.view.sort_by_total = !self.view.sort_by_total,
            KeyCode::Char('a') => self.view.all_frames = !self.view.all_frames,
            KeyCode::Char('r') => {
                latest.reset();
                self.stacks.samples = Default::default();
                self.unseen = None;
            }
            _ => return Ok(()),
        }
        self.refresh()
    }

    fn choose(&mut self, row: usize) {
        self.chosen = row.min(self.table.rows.len().saturating_sub(1));
        self.followed = self.table.rows.get(self.chosen).map(|row| row.function.clone());
    }

    fn refresh(&mut self) -> Result<()> {
        if !self.is_paused
            && let Some(stacks) = self.unseen.take()
        {
            self.stacks = stacks;
        }
        self.view.callers = self.opened.last().cloned();
        self.table = super::table(&self.stacks, &self.view)?;
        self.chosen =
            self.table.rows.iter().position(|row| Some(&row.function) == self.followed.as_ref()).unwrap_or(0);
        Ok(())
    }
}
