//! The moments at which faults strike, drawn from what an undisturbed run takes.

use std::time::Duration;

use fastrand::Rng;

use crate::proxy::Cue;

/// An end of the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Source,
    Target,
}

/// What a run has to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// To create, fill and index the tables, or what an earlier run left of that.
    Load,
    Pass,
}

/// A point in a run.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// This long after its start, whatever it is doing then.
    After(Duration),
    /// At a point of its talk with a server, where it is halted until the fault is in place.
    At(Side, Cue),
}

/// What a whole run took.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub time: Duration,
    /// By [`Side`], where there is a server.
    pub packets: [Option<u32>; 2],
}

impl Pace {
    /// A moment of any kind.
    pub fn any_moment(&self, stage: Stage, rng: &mut Rng) -> Moment {
        match self.any_server(rng) {
            Some(side) if rng.bool() => self.moment_at(side, stage, rng),
            _ => Moment::After(self.time.mul_f64(rng.f64())),
        }
    }

    /// One of the sides that have a server.
    pub fn any_server(&self, rng: &mut Rng) -> Option<Side> {
        let sides = [Side::Source, Side::Target].into_iter();
        rng.choice(sides.filter(|side| self.packets[*side as usize].is_some()).collect::<Vec<_>>())
    }

    /// A moment in the talk with one server. Chance alone would seldom find those at which the
    /// target has changed and the run cannot know it, so they get half of the target's draws.
    pub fn moment_at(&self, side: Side, stage: Stage, rng: &mut Rng) -> Moment {
        let requests: &[_] = match stage {
            Stage::Load => &[("CREATE ", 7), ("ALTER TABLE", 2), ("COMMIT", 8)],
            Stage::Pass => &[("UPDATE ", 4), ("COMMIT", 4)],
        };
        let (text, count) = requests[rng.usize(..requests.len())];
        let packets = self.packets[side as usize].expect("a server on that side");
        let cue = match side {
            Side::Target if rng.bool() => Cue::Reply(text, rng.u32(..count)),
            _ => Cue::Packet(rng.u32(..packets)),
        };
        Moment::At(side, cue)
    }
}
