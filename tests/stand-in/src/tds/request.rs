//! What a client asks for once it has logged in.

use super::decode::Format;
use super::packet::{BATCH, BULK, Fields, RPC, malformed, utf16};
use crate::error::{Error, Result};
use crate::types::{NUL, Type, Value};

const SP_EXECUTESQL: usize = 10;
const MAX_PARAMETERS: usize = 2100;
const COLUMNS_TOKEN: u8 = 0x81;
const ROW_TOKEN: u8 = 0xd1;

pub enum Request {
    Batch(String),
    /// The named arguments of `sp_executesql`, of which the statement is the first.
    ExecuteSql(Vec<(String, Value)>),
    /// The rows that follow an `INSERT BULK`.
    Rows(Vec<Vec<Option<String>>>),
}

impl Request {
    pub fn parse(kind: u8, message: &[u8]) -> Result<Self> {
        let mut fields = Fields(message);
        if matches!(kind, BATCH | RPC) {
            let headers = fields.number(4)?;
            fields.take(headers.saturating_sub(4))?;
        }
        match kind {
            BATCH => Ok(Self::Batch(utf16(fields.0).replace('\0', NUL))),
            RPC => call(fields),
            BULK => rows(fields),
            _ => Err(Error::not_modelled(format!("messages of type {kind}"))),
        }
    }
}

fn call(mut fields: Fields) -> Result<Request> {
    if (fields.number(2)?, fields.number(2)?) != (0xffff, SP_EXECUTESQL) {
        return Err(Error::not_modelled("remote calls other than sp_executesql"));
    }
    let _options = fields.take(2)?;
    let mut arguments = Vec::new();
    while !fields.0.is_empty() {
        let (name, _status) = (fields.text(1)?, fields.byte()?);
        let format = Format::parse(&mut fields)?;
        arguments.push((name, Value { ty: format.ty, text: format.cell(&mut fields)? }));
    }
    // The statement and the declarations count too.
    if arguments.len() > MAX_PARAMETERS {
        let message = "The incoming request has too many parameters. The server supports a \
                       maximum of 2100 parameters.";
        return Err(Error::new(8003, message));
    }
    Ok(Request::ExecuteSql(arguments))
}

fn rows(mut fields: Fields) -> Result<Request> {
    if fields.byte()? != COLUMNS_TOKEN {
        return Err(malformed().into());
    }
    let mut formats = Vec::new();
    for _ in 0..fields.number(2)? {
        let _user_type_and_flags = fields.take(6)?;
        let format = Format::parse(&mut fields)?;
        if format.ty == Type::Xml {
            return Err(Error::new(4816, "Invalid column type from bcp client: xml."));
        }
        if format.ty.is_legacy() {
            let _table = fields.text(2)?;
        }
        let _name = fields.text(1)?;
        formats.push(format);
    }
    let mut rows = Vec::new();
    while fields.byte()? == ROW_TOKEN {
        rows.push(formats.iter().map(|format| format.cell(&mut fields)).collect::<Result<_>>()?);
    }
    Ok(Request::Rows(rows))
}
