//! Finds out in which of many small tables nothing has changed. It reads what a pass would, but asks
//! each side for all of it at once, since over a network a small table costs only its round trips.

use futures::TryStreamExt;
use itertools::Itertools;

use super::changes::Sides;
use super::checksums::Window;
use super::reading::next_state;
use super::{Member, Run, Start, Total, digests};
use crate::cursor::Observation;
use crate::driver::{Filter, Reader, Scan};
use crate::mapping::Mapping;
use crate::question::{Answer, Question};
use crate::state::{Phase, TableState};
use crate::value::{Batch, Hasher};
use crate::{Check, Result};

/// A table that turns out to have changed is read again, so a larger one is not worth a glance.
const SMALL_TABLE: u64 = 20_000;

/// What a pass would have found of a table in which nothing has changed.
pub(super) struct Unchanged {
    pub check: Check,
    pub state: TableState,
    /// Whole rows fetched from the source.
    pub read: u64,
}

impl Member {
    /// The table's rows, if a glance can tell that it is unchanged.
    pub fn rows_at_a_glance(&self) -> Option<u64> {
        let route = &self.route;
        let is_settled = self.start == Start::Pass
            && self.state.phase == Phase::Synced
            && route.design.is_none()
            && self.rejects.is_empty();
        self.state.rows.filter(|rows| *rows <= SMALL_TABLE && is_settled && route.log().is_none())
    }
}

/// An entry for each table. After an error the readers may be of no further use.
pub(super) async fn glance(
    run: &Run,
    sides: &mut Sides,
    tables: &[(&Member, &Observation)],
    at_least: Check,
) -> Result<Vec<Option<Unchanged>>> {
    let looks = tables.iter().map(|(it, seen)| Look::new(run, it, seen, at_least)).collect_vec();
    let (source, target) = futures::try_join!(
        ask(&mut *sides.source, &looks, Side::Source),
        ask(&mut *sides.target, &looks, Side::Target),
    )?;
    let judge = |(look, source, target): (Option<Look<'_>>, _, _)| look?.judge(source, target);
    Ok(itertools::izip!(looks, source, target).map(judge).collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Source,
    Target,
}

/// What is asked about one table.
struct Look<'a> {
    member: &'a Member,
    check: Check,
    state: TableState,
    window: Option<Window<'a>>,
    since: Option<Filter<'a>>,
    /// The columns that the check holds against each other, and whether it does so by digests.
    checked: Option<(Mapping, bool)>,
}

/// What one side has answered about one table.
#[derive(Default)]
struct Sight {
    /// Whether the cursor has rows to read, or a row could not be summed.
    is_stirred: bool,
    checksums: Vec<(i64, u64)>,
    total: Total,
}

impl<'a> Look<'a> {
    fn new(run: &Run, member: &'a Member, seen: &Observation, at_least: Check) -> Option<Self> {
        member.rows_at_a_glance()?;
        let (route, saved) = (&*member.route, &member.state);
        let step = route.step(saved, seen);
        let check = route.check(saved, step, &run.link.options, run.now).max(at_least);
        let from = step.and_then(|step| step.read_from).filter(|_| check < Check::Compare);
        let since = route.cursor.as_ref().zip(from);
        let since =
            since.map(|(cursor, from)| Filter::Since { gauge: &cursor.gauge, from, earlier: &[] });
        let checked = match check {
            Check::None => None,
            Check::Audit => {
                let audited = route.mapping.select(&route.audited);
                Some(
                    digests::summed(&audited)
                        .map_or((audited.clone(), false), |it| (audited.select(&it), true)),
                )
            }
            Check::Compare | Check::Load => Some((route.mapping.select(&route.compared), false)),
        };
        let window = Window::new(route, step, saved, from.is_some());
        let state = next_state(route, saved, step, check, run.now);
        Some(Self { member, check, state, window, since, checked })
    }

    fn questions(&self, side: Side) -> impl Iterator<Item = Question<'_>> {
        let route = &self.member.route;
        let check = self.checked.as_ref().map(|(mapping, is_digest)| {
            let (table, columns) = match side {
                Side::Source => (&route.source, &mapping.source),
                Side::Target => (&route.live, &mapping.target),
            };
            match is_digest {
                true => Question::Digest(table, columns),
                false => Question::Rows(Scan { table, columns, filter: Filter::All }),
            }
        });
        let since = self.since.map(|filter| Question::Any(route.scan_source(filter)));
        let cursor = self.window.iter().map(Window::question).chain(since);
        cursor.filter(move |_| side == Side::Source).chain(check)
    }

    fn judge(mut self, source: Sight, target: Sight) -> Option<Unchanged> {
        let is_equal = source.total == target.total;
        let (earlier, checksums) = self.window.map(|it| it.judge(source.checksums)).unzip();
        let is_stirred = source.is_stirred || target.is_stirred;
        if is_stirred || !is_equal || earlier.is_some_and(|spans| !spans.is_empty()) {
            return None;
        }
        self.state.checksums = checksums;
        let read = u64::try_from(source.total.rows).ok().filter(|_| self.check == Check::Compare);
        Some(Unchanged { check: self.check, state: self.state, read: read.unwrap_or_default() })
    }
}

async fn ask(
    reader: &mut dyn Reader,
    looks: &[Option<Look<'_>>],
    side: Side,
) -> Result<Vec<Sight>> {
    let (mut questions, mut askers) = (Vec::new(), Vec::new());
    for (at, look) in looks.iter().enumerate() {
        let Some(look) = look else { continue };
        questions.extend(look.questions(side));
        askers.resize(questions.len(), (at, look));
    }
    let mut sights = looks.iter().map(|_| Sight::default()).collect_vec();
    let mut answers = reader.ask(&questions);
    while let Some((nth, answer)) = answers.try_next().await? {
        let (at, look) = askers[nth];
        let sight = &mut sights[at];
        match (answer, questions[nth], &look.checked) {
            (Answer::Checksums(sums), ..) => sight.checksums.extend(sums),
            (answer, Question::Digest(_, columns), _) => {
                sight.is_stirred |= !sight.total.add_digest(&answer, columns);
            }
            (Answer::Rows(rows), Question::Rows(_), Some((mapping, _))) => match side {
                Side::Source => sight.add_hashes(&mapping.project_for_diff(&rows)),
                Side::Target => sight.add_hashes(&rows),
            },
            (answer, ..) => {
                sight.is_stirred |= !matches!(answer, Answer::Rows(it) if it.is_empty())
            }
        }
    }
    Ok(sights)
}

impl Sight {
    fn add_hashes(&mut self, rows: &Batch) {
        let mut hasher = Hasher::default();
        rows.rows().for_each(|row| self.total.add(1, hasher.hash(row).cast_signed()));
    }
}
