//! The pairs of engines in which a story is run.

use itertools::{Itertools, iproduct};

use crate::engine::Engine::{self, Sqlite};

/// Pairs of a source's engine and a target's.
#[derive(Clone)]
pub struct Directions(pub(crate) Vec<(Engine, Engine)>);

impl Directions {
    /// Every pair, for the core stories.
    pub fn all() -> Self {
        Self(iproduct!(Engine::ALL, Engine::ALL).collect())
    }

    /// Every engine once as source and once as target, and SQLite to itself, which needs no server.
    pub fn ring() -> Self {
        Self(Engine::ALL.into_iter().circular_tuple_windows().chain([(Sqlite, Sqlite)]).collect())
    }

    /// Every engine as source, for a story about reading.
    pub fn each_source() -> Self {
        Self::toward(Sqlite)
    }

    /// Every engine as target, for a story about writing.
    pub fn each_target() -> Self {
        Self::out_of(Sqlite)
    }

    /// One engine to every engine.
    pub fn out_of(engine: Engine) -> Self {
        Self::all().sources(|source| source == engine)
    }

    /// Every engine to one engine.
    pub fn toward(engine: Engine) -> Self {
        Self::all().targets(|target| target == engine)
    }

    /// Just one pair.
    pub fn only(source: Engine, target: Engine) -> Self {
        Self(vec![(source, target)])
    }

    /// SQLite to itself, for a story in which the engine plays no part.
    pub fn sqlite() -> Self {
        Self::only(Sqlite, Sqlite)
    }

    /// Every engine to itself.
    pub fn alike() -> Self {
        Self(Engine::ALL.map(|engine| (engine, engine)).into())
    }

    #[must_use]
    pub fn sources(mut self, keep: impl Fn(Engine) -> bool) -> Self {
        self.0.retain(|&(source, _)| keep(source));
        self
    }

    #[must_use]
    pub fn targets(mut self, keep: impl Fn(Engine) -> bool) -> Self {
        self.0.retain(|&(_, target)| keep(target));
        self
    }
}
