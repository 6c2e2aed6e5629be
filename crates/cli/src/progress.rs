//! A progress bar for each table in work, on standard error when that is a terminal.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use rowtide::Progress;

use crate::terminal::printable;

const MEASURED: &str = "{prefix:24!} {msg:9} [{bar:30}] {human_pos:>11} rows  {elapsed}";
const OPEN_ENDED: &str = "{prefix:24!} {msg:9} {spinner} {human_pos:>11} rows  {elapsed}";

/// A group of hundreds of tables must not fill the screen. The oldest bar gives way.
const MAX_BARS: usize = 12;

pub struct Bars(MultiProgress);

impl Bars {
    pub fn new(is_wanted: bool) -> Self {
        let target =
            if is_wanted { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        Self(MultiProgress::with_draw_target(target))
    }

    /// Hides the bars while `write` prints.
    pub fn suspend(&self, write: impl FnOnce()) {
        self.0.suspend(write);
    }

    pub fn listener(&self) -> impl Fn(&str, Progress) + Send + Sync + use<> {
        let (screen, tables) =
            (self.0.clone(), Mutex::new(HashMap::<String, (ProgressBar, bool)>::new()));
        move |name, progress| {
            if screen.is_hidden() {
                return;
            }
            let mut tables = tables.lock().unwrap_or_else(PoisonError::into_inner);
            match progress {
                Progress::Stage(stage, rows) => {
                    let bar = &tables
                        .entry(name.into())
                        .or_insert_with(|| (ProgressBar::hidden(), false))
                        .0;
                    let style = ProgressStyle::with_template(if rows.is_some() {
                        MEASURED
                    } else {
                        OPEN_ENDED
                    });
                    bar.set_style(
                        style
                            .unwrap_or_else(|_| ProgressStyle::default_bar())
                            .progress_chars("=> "),
                    );
                    bar.set_prefix(printable(name));
                    bar.set_message(stage);
                    if let Some(rows) = rows {
                        bar.set_length(rows);
                    }
                }
                Progress::Rows(rows) => {
                    let shown = tables.values().filter(|(_, is_shown)| *is_shown).count();
                    if shown >= MAX_BARS && tables.get(name).is_some_and(|(_, is_shown)| !is_shown)
                    {
                        let oldest = tables
                            .values_mut()
                            .filter(|it| it.1)
                            .max_by_key(|(bar, _)| bar.elapsed());
                        if let Some((bar, is_shown)) = oldest {
                            bar.disable_steady_tick();
                            screen.remove(bar);
                            *is_shown = false;
                        }
                    }
                    if let Some((bar, is_shown)) = tables.get_mut(name) {
                        if !std::mem::replace(is_shown, true) {
                            screen.add(bar.clone()).enable_steady_tick(Duration::from_millis(120));
                        }
                        bar.inc(rows);
                    }
                }
                Progress::Finished => {
                    if let Some((bar, _)) = tables.remove(name) {
                        bar.finish_and_clear();
                        screen.remove(&bar);
                    }
                }
            }
        }
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        let _ = self.0.clear();
    }
}
