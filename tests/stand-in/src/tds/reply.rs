//! The stream of tokens that answers one request.

use std::io;

use super::encode;
use super::packet::{PAYLOAD, Put, REPLY, Wire};
use crate::catalog::Column;
use crate::error::{Error, Result};

const RETURN_STATUS: u8 = 0x79;
const COLUMNS: u8 = 0x81;
const ERROR: u8 = 0xaa;
const LOGIN_ACK: u8 = 0xad;
const ROW: u8 = 0xd1;
const ENV_CHANGE: u8 = 0xe3;
const DONE: u8 = 0xfd;
const DONE_PROC: u8 = 0xfe;
const DONE_IN_PROC: u8 = 0xff;

const MORE: u8 = 0x01;
const FAILED: u8 = 0x02;
const COUNTED: u8 = 0x10;

pub struct Reply<'a> {
    wire: &'a mut Wire,
    unsent: Vec<u8>,
    is_call: bool,
    /// The status and count of the last statement, held until it is known whether more follows.
    held: Option<(u8, u64)>,
}

impl<'a> Reply<'a> {
    /// `is_call` tells that it answers a remote procedure call.
    pub fn new(wire: &'a mut Wire, is_call: bool) -> Self {
        Self { wire, unsent: Vec::new(), is_call, held: None }
    }

    pub fn welcome(&mut self) {
        // T-SQL, TDS 7.4, the program and its version.
        let mut body = vec![1, 0x74, 0, 0, 4];
        body.text(1, "rowtide stand-in");
        body.extend([16, 0, 0, 0]);
        self.sized(LOGIN_ACK, &body);
    }

    pub fn redirect(&mut self, host: &str, port: u16) {
        let mut route = vec![0];
        route.number(2, port);
        route.text(2, host);
        let mut body = vec![20];
        body.number(2, route.len());
        self.sized(ENV_CHANGE, &[&body[..], &route, &[0, 0]].concat());
    }

    pub fn columns(&mut self, columns: &[Column]) {
        self.token(COLUMNS);
        self.unsent.number(2, columns.len());
        columns.iter().for_each(|column| encode::column(&mut self.unsent, column));
    }

    pub fn row<'t>(
        &mut self,
        cells: impl Iterator<Item = (&'t Column, Option<&'t str>)>,
    ) -> Result<()> {
        let start = self.unsent.len();
        self.unsent.push(ROW);
        for (column, text) in cells {
            if encode::cell(&mut self.unsent, column, text).is_none() {
                self.unsent.truncate(start);
                return Err(Error::not_modelled(format!("{text:?} as a value of {}", column.ty)));
            }
        }
        if self.unsent.len() > 8 * PAYLOAD {
            let rest = self.unsent.split_off(self.unsent.len() / PAYLOAD * PAYLOAD);
            self.wire.send(REPLY, &std::mem::replace(&mut self.unsent, rest), false)?;
        }
        Ok(())
    }

    /// Ends a statement.
    pub fn done(&mut self, count: Option<u64>) {
        self.release();
        self.held = Some(count.map_or((0, 0), |count| (COUNTED, count)));
    }

    /// Ends a statement that failed.
    pub fn error(&mut self, error: &Error) {
        let mut body = Vec::new();
        body.number(4, error.number);
        // The state and the severity.
        body.extend([1, 16]);
        body.text(2, &format!("{:.2047}", error.message));
        body.text(1, "stand-in");
        body.text(1, "");
        body.number(4, 1);
        self.sized(ERROR, &body);
        self.held = Some((FAILED, 0));
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.is_call {
            self.token(RETURN_STATUS);
            self.unsent.number(4, 0);
        }
        let last = self.held.take().unwrap_or_default();
        self.put_done(if self.is_call { DONE_PROC } else { DONE }, last);
        self.wire.send(REPLY, &self.unsent, true)
    }

    fn sized(&mut self, token: u8, body: &[u8]) {
        self.token(token);
        self.unsent.number(2, body.len());
        self.unsent.extend(body);
    }

    fn token(&mut self, token: u8) {
        self.release();
        self.unsent.push(token);
    }

    fn release(&mut self) {
        if let Some((status, count)) = self.held.take() {
            self.put_done(if self.is_call { DONE_IN_PROC } else { DONE }, (status | MORE, count));
        }
    }

    fn put_done(&mut self, token: u8, (status, count): (u8, u64)) {
        self.unsent.extend([token, status, 0, 0, 0]);
        self.unsent.number(8, count);
    }
}
