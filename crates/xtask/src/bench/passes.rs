//! Times the runs that follow a first load: syncs and comparisons.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::changes::Changes;
use super::database::Database;
use super::measure::Cost;
use super::peer::{Peers, STAGE};
use super::proxy::Proxy;
use super::report::Verdict;
use super::shape::NAME;
use super::trial::{Results, Trial};
use super::workload::{Limit, Rival, Share};

/// A little more than rowtide's default, within which it would read a change a second time.
const LOOKBACK: Duration = Duration::from_secs(7);
const ROUND_TRIP: Duration = Duration::from_millis(20);

impl<'a> Trial<'a> {
    /// Each tool has a target of its own, and all meet the same updates.
    pub fn passes(&self, share: Share, options: &[&str]) -> Result<Results> {
        let ours = self.kept()?;
        self.rivals().try_for_each(|(peers, rival)| self.prepare(peers, rival))?;
        let unchanged = (share == Share::Nothing).then(|| self.source.fingerprint()).transpose()?;
        let change = |round| {
            if let Some(rows) = &unchanged {
                return Ok((Changes::default(), rows.clone()));
            }
            let changes = self.source.update_some(share, round)?;
            let changed = std::time::Instant::now();
            let after = self.after(changes)?;
            std::thread::sleep(LOOKBACK.saturating_sub(changed.elapsed()));
            Ok(after)
        };
        self.race(change, |rival, after| {
            let Some((peers, rival)) = rival else { return self.sync(&ours, options, after) };
            let target = self.target.sibling(rival.name());
            let cost = self.merge(peers, rival, &target)?;
            target.check(&after.1)?;
            target.settle().map(|()| cost)
        })
    }

    /// Gives a rival a target that is up to date.
    fn prepare(&self, peers: &Peers, rival: Rival) -> Result<()> {
        let target = self.target.sibling(rival.name());
        if !target.exists() && rival == Rival::Apitap {
            target.create()?;
            peers.load(rival, &self.source.url(), &target)?;
        } else if !target.exists() {
            target.generate()?;
            target.query(&target.create_table(STAGE, false))?;
        }
        self.merge(peers, rival, &target)?;
        target.settle()
    }

    fn merge(&self, peers: &Peers, rival: Rival, target: &Database<'a>) -> Result<Cost> {
        let names: Vec<_> = target.shape.columns.iter().map(|it| &*it.name).collect();
        let ending = target.dialect.on_conflict(names[0], &names[1..]);
        let upsert = format!("INSERT INTO {NAME} SELECT * FROM {STAGE} {ending};");
        if rival != Rival::Server {
            return peers.merge(rival, &self.source, target, &upsert);
        }
        peers.merge(Rival::DuckDb, &self.source, target, "")?;
        // What starting the client and logging in take is not the server's work.
        let login = target.script("")?.0.wall_seconds;
        let wall_seconds = target.script(&upsert)?.0.wall_seconds - login;
        Ok(Cost { wall_seconds, ..Cost::default() })
    }

    pub fn deletes(&self) -> Result<Results> {
        let ours = self.kept()?;
        let pass = |round| {
            let cost = self.sync(&ours, &[], &self.after(self.source.change(10 + round)?)?)?;
            std::thread::sleep(LOOKBACK);
            self.kept().map(|_| self.announce("rowtide", cost))
        };
        let rowtide = (0..self.bench.runs).map(pass).collect::<Result<_>>()?;
        let goals = self.workload.rivals.iter().map(|(_, goal)| *goal);
        let reloads =
            |(rival, goal): ((_, Rival), _)| Ok((rival.1.name(), goal, self.reloads(rival)?));
        let against = self.rivals().zip(goals).map(reloads).collect::<Result<_>>()?;
        Ok(Results { rowtide, against, ..Results::default() })
    }

    /// Each tool must find just the rows that differ.
    pub fn comparisons(&self, differs: bool) -> Result<Results> {
        let target = self.kept()?;
        target.check(&self.source.fingerprint()?)?;
        let expected = if differs { target.tamper(1)? } else { 0 };
        let compare = |rival: Option<(&Peers, Rival)>, _: &()| {
            let (cost, found) = match rival {
                None => self.bench.rowtide.verify(&self.source, &target)?,
                Some((peers, _)) => peers.compare(&self.source, &target)?,
            };
            ensure!(found == expected, "{expected} rows differ, not {found}");
            Ok(cost)
        };
        let results = self.race(|_| Ok(()), compare)?;
        differs.then(|| target.tamper(-1)).transpose()?;
        Ok(results)
    }

    pub fn far_passes(&self, limit: Limit) -> Result<Results> {
        let (target, mut results, mut bytes) = (self.kept()?, Results::default(), 0);
        let rows = self.source.fingerprint()?;
        for _ in 0..self.bench.runs {
            let near = Proxy::start(self.source.port(), ROUND_TRIP)?;
            let far = Proxy::start(target.port(), ROUND_TRIP)?;
            let urls = [self.source.url_at(near.port()), target.url_at(far.port())];
            let (cost, changes) = self.bench.rowtide.sync_urls(&urls, &[])?;
            ensure!(changes == Changes::default(), "rowtide reports {changes:?}");
            results.rowtide.push(self.announce("rowtide", cost));
            bytes = bytes.max(near.bytes() + far.bytes());
        }
        target.check(&rows)?;
        let seconds = Cost::median(&results.rowtide).unwrap_or_default().wall_seconds;
        results.limit = Some(match limit {
            Limit::Seconds(most) => Verdict::under(seconds, most, "s"),
            Limit::Kilobytes(most) => Verdict::under(bytes as f64 / 1000.0, most, "KB"),
        });
        Ok(results)
    }
}
