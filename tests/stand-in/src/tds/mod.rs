//! The server's side of TDS 7.4, as Microsoft's MS-TDS specifies it.

mod decode;
mod encode;
pub mod login;
pub mod packet;
pub mod reply;
pub mod request;
pub mod tls;

/// Ticks of 100 ns.
const SECOND: i64 = 10_000_000;
const MINUTE: i64 = 60 * SECOND;
const DAY: i64 = 86_400 * SECOND;
/// The days from 0001-01-01 to 1900-01-01, from which `datetime` counts.
const DAYS_TO_1900: i64 = 693_595;
/// The minutes by which the westernmost offset lies behind UTC.
const WESTERNMOST: i64 = 840;
/// For each byte of a `uniqueidentifier` as it is held, its place on the wire.
const GUID_ORDER: [usize; 16] = [10, 11, 12, 13, 14, 15, 8, 9, 6, 7, 4, 5, 0, 1, 2, 3];
