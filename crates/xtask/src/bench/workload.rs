//! The list of what is timed, against whom, and with what goal.

use super::dialect::{Dialect, MySql, Postgres};
use super::shape::Shape;

/// The most memory that rowtide may use on any workload.
pub const MEMORY_GOAL_MB: f64 = 64.0;
/// The same for a hub's server.
pub const SERVER_MEMORY_GOAL_MB: f64 = 200.0;

/// In the order of running. Sources are shared, so those that delete rows follow those that a peer
/// must keep up with.
#[rustfmt::skip]
pub const ALL: &[Workload] = {
    use Goal::{TimesAsFast as Fast, TimesAsLong as Long};
    use Rival::{Apitap, DuckDb, Reladiff, Server};
    use Share::{Adjacent, Nothing, Spread};
    &[
        to_mysql("to-mysql-load", Work::Load, &[(DuckDb, Fast(5.0))]),
        to_mysql("to-mysql-load-infile", Work::LoadWithFiles, &[(Apitap, Fast(1.0)), (Server, Long(1.15))]),
        to_postgres("to-postgres-load", Work::Load, &[(Apitap, Fast(1.0)), (Server, Long(1.15))]),
        to_mysql("to-mysql-idle", Work::Updates(Nothing), &[(DuckDb, Fast(2.0))]),
        to_postgres("to-postgres-idle", Work::Updates(Nothing), &[(Apitap, Fast(2.0))]),
        to_mysql("to-mysql-audit", Work::Unchanged, &[]),
        to_postgres("to-postgres-audit", Work::Unchanged, &[]),
        to_postgres("verify-equal", Work::Verify { differs: false }, &[(Reladiff, Fast(2.0))]),
        to_postgres("verify-100", Work::Verify { differs: true }, &[(Reladiff, Fast(5.0))]),
        to_mysql("to-mysql-1%", Work::Updates(Adjacent(1)), &[(DuckDb, Fast(3.0)), (Server, Goal::None)]),
        to_mysql("to-mysql-10%", Work::Updates(Adjacent(10)), &[(DuckDb, Fast(3.0)), (Server, Goal::None)]),
        to_postgres("to-postgres-1%", Work::Updates(Adjacent(1)), &[(Apitap, Fast(2.0)), (Server, Long(1.3))]),
        to_postgres("to-postgres-10%", Work::Updates(Adjacent(10)), &[(Apitap, Fast(2.0)), (Server, Long(1.3))]),
        to_mysql("to-mysql-spread", Work::Updates(Spread), &[(DuckDb, Fast(3.0)), (Server, Goal::None)]),
        to_postgres("to-postgres-spread", Work::Updates(Spread), &[(Apitap, Fast(2.0)), (Server, Long(1.3))]),
        to_mysql("to-mysql-deletes", Work::Deletes, &[(DuckDb, Fast(2.0))]),
        to_postgres("to-postgres-deletes", Work::Deletes, &[(Apitap, Fast(2.0))]),
        to_mysql("to-mysql-200-load", Work::Load, &[(DuckDb, Fast(2.0)), (Server, Long(1.3))]).of(Shape::many_tables),
        to_postgres("to-postgres-200-load", Work::Load, &[(Apitap, Fast(2.0)), (DuckDb, Fast(2.0)), (Server, Long(1.3))]).of(Shape::many_tables),
        to_mysql("to-mysql-200-audit", Work::Unchanged, &[(DuckDb, Fast(3.0))]).of(Shape::many_tables),
        to_postgres("to-postgres-200-audit", Work::Unchanged, &[(Apitap, Fast(3.0)), (DuckDb, Fast(3.0))]).of(Shape::many_tables),
        to_mysql("to-mysql-200-far", Work::Far(Limit::Seconds(2.0)), &[]).of(Shape::many_tables),
        to_postgres("to-postgres-200-far", Work::Far(Limit::Seconds(2.0)), &[]).of(Shape::many_tables),
        to_postgres("far-audit", Work::Far(Limit::Kilobytes(100.0)), &[]),
        to_postgres("far-audit-text", Work::Far(Limit::Kilobytes(100.0)), &[]).of(Shape::text_key),
        to_mysql("far-audit-uuid", Work::Far(Limit::Kilobytes(100.0)), &[]).of(Shape::uuid_key),
        within(&Postgres, "to-sqlite-load", Work::Sqlite { is_target: true }).against(&[(DuckDb, Fast(2.0))]),
        within(&Postgres, "from-sqlite-load", Work::Sqlite { is_target: false }).against(&[(DuckDb, Fast(2.0))]),
        to_mysql("to-mysql-shapes", Work::Survey, &[]),
        to_postgres("to-postgres-shapes", Work::Survey, &[]),
        to_mysql("to-mysql-tracked", Work::Tracked, &[]),
        to_postgres("to-postgres-tracked", Work::Tracked, &[]),
        to_mysql("to-mysql-two-way", Work::TwoWay, &[]),
        to_postgres("to-postgres-two-way", Work::TwoWay, &[]),
        within(&Postgres, "postgres-hub-download", Work::FirstDownload),
        within(&MySql, "mysql-hub-download", Work::FirstDownload),
        within(&Postgres, "postgres-hub-remotes", Work::Remotes),
        within(&MySql, "mysql-hub-remotes", Work::Remotes),
        within(&Postgres, "postgres-writes-single", Work::Writes(Writes::Single)),
        within(&MySql, "mysql-writes-single", Work::Writes(Writes::Single)),
        within(&Postgres, "postgres-writes-bulk", Work::Writes(Writes::Bulk)),
        within(&MySql, "mysql-writes-bulk", Work::Writes(Writes::Bulk)),
    ]
};

/// One kind of work, in one direction.
pub struct Workload {
    pub name: &'static str,
    pub source: &'static dyn Dialect,
    pub target: &'static dyn Dialect,
    /// From the number of rows that the user asks for.
    pub shape: fn(u32) -> Shape,
    pub work: Work,
    pub rivals: &'static [(Rival, Goal)],
}

/// What a timed run has to do.
#[derive(Clone, Copy)]
pub enum Work {
    /// Fill an empty database, keys and indexes included.
    Load,
    /// The same, on a server that has been set to load files from its clients.
    LoadWithFiles,
    /// Sync with `--audit-every never`, after some rows were updated.
    Updates(Share),
    /// Sync when there is nothing to move.
    Unchanged,
    /// Sync after 1% of the rows were updated and 100 deleted. A peer must load them all again.
    Deletes,
    /// Compare two tables that are equal, or differ in 100 rows.
    Verify { differs: bool },
    /// Sync when there is nothing to move, with each server 20 ms away.
    Far(Limit),
    /// Fill a SQLite file, or an empty database from one.
    Sqlite { is_target: bool },
    /// Load, sync and compare each of [`Shape::all`], once.
    Survey,
    /// Sync a tracked table after 80 updates and 20 deletes.
    Tracked,
    /// Sync both ways, with the source as central, after each side has had the changes of `Deletes`.
    TwoWay,
    /// Fill an empty SQLite file through a hub.
    FirstDownload,
    /// Have 500 remotes upload 100 changes each to a hub, 50 at a time.
    Remotes,
    /// Write to the source as an application does, with and without tracking.
    Writes(Writes),
}

/// Which rows are updated.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    Nothing,
    /// So many in a hundred, whose keys follow each other.
    Adjacent(u32),
    /// Every hundredth, so that nearly each lies on a page of its own.
    Spread,
}

/// What an application writes.
#[derive(Clone, Copy)]
pub enum Writes {
    /// 1,000 transactions that each update one row.
    Single,
    /// One statement that updates a tenth of the rows.
    Bulk,
}

/// Whoever does the same work as rowtide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rival {
    Apitap,
    DuckDb,
    Reladiff,
    /// The target by itself, with the rows ready in files or in a table of its own.
    Server,
}

/// A bound on rowtide's wall time, in terms of another's.
#[derive(Clone, Copy)]
pub enum Goal {
    /// At least this many times as fast.
    TimesAsFast(f64),
    /// At most this many times as long.
    TimesAsLong(f64),
    None,
}

/// A bound on a run over a network.
#[derive(Clone, Copy)]
pub enum Limit {
    Seconds(f64),
    /// In both directions, to both servers.
    Kilobytes(f64),
}

impl Rival {
    pub fn name(self) -> &'static str {
        match self {
            Self::Apitap => "apitap",
            Self::DuckDb => "DuckDB",
            Self::Reladiff => "reladiff",
            Self::Server => "server",
        }
    }
}

impl Workload {
    const fn of(self, shape: fn(u32) -> Shape) -> Self {
        Self { shape, ..self }
    }

    const fn against(self, rivals: &'static [(Rival, Goal)]) -> Self {
        Self { rivals, ..self }
    }
}

const fn to_mysql(name: &'static str, work: Work, rivals: &'static [(Rival, Goal)]) -> Workload {
    Workload { target: &MySql, ..within(&Postgres, name, work).against(rivals) }
}

const fn to_postgres(name: &'static str, work: Work, rivals: &'static [(Rival, Goal)]) -> Workload {
    Workload { target: &Postgres, ..within(&MySql, name, work).against(rivals) }
}

const fn within(dialect: &'static dyn Dialect, name: &'static str, work: Work) -> Workload {
    Workload { name, source: dialect, target: dialect, shape: Shape::ordinary, work, rivals: &[] }
}
