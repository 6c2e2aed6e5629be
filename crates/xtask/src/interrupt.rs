//! Turns Ctrl-C and its kin into an error, so that servers are stopped on the way out.

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// The number of the signal that arrived, or zero.
static CAUGHT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// From now on, a signal to end is noted instead of obeyed.
pub fn catch() -> Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, CAUGHT.clone(), signal.try_into()?)?;
    }
    Ok(())
}

/// Fails once a signal has arrived.
pub fn check() -> Result<()> {
    ensure!(exit_code().is_none(), "interrupted");
    Ok(())
}

/// The status by which shells report the signal, if one has arrived.
pub fn exit_code() -> Option<ExitCode> {
    match CAUGHT.load(Ordering::SeqCst) {
        0 => None,
        signal => u8::try_from(128 + signal).ok().map(ExitCode::from),
    }
}
