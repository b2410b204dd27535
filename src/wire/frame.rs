//! One message: a mark, a version, a length and a Borsh body.

use std::io::{self, ErrorKind, Read, Write};

use borsh::{BorshDeserialize, BorshSerialize};

const MARK: [u8; 3] = *b"xgt";
const VERSION: u8 = 1;
const HEADER: usize = 8;
/// Room for the largest argv and environment that a kernel accepts.
pub const MAX_BODY: usize = 16 << 20;

pub fn encode(message: &impl BorshSerialize) -> io::Result<Vec<u8>> {
    let length = borsh::object_length(message)?;
    let mut frame = Vec::with_capacity(HEADER + within_limit(length)?);
    frame.extend(MARK);
    frame.push(VERSION);
    frame.extend((length as u32).to_le_bytes());
    message.serialize(&mut frame)?;
    Ok(frame)
}

pub fn write(mut to: impl Write, message: &impl BorshSerialize) -> io::Result<()> {
    to.write_all(&encode(message)?)
}

/// Reads one message. What is not one gives [`ErrorKind::InvalidData`].
pub fn read<T: BorshDeserialize>(mut from: impl Read) -> io::Result<T> {
    let mut header = [0; HEADER];
    from.read_exact(&mut header)?;
    let [m0, m1, m2, version, length @ ..] = header;
    if [m0, m1, m2] != MARK {
        return Err(invalid("that is not an execgate message".into()));
    }
    if version != VERSION {
        return Err(invalid(format!(
            "the other side speaks protocol {version} and this side {VERSION}; \
             after an upgrade, run `execgate daemon restart`"
        )));
    }
    let length = within_limit(u32::from_le_bytes(length) as usize)?;
    // A claimed length reserves no more than a usual message needs.
    let mut body = Vec::with_capacity(length.min(1 << 16));
    if from.take(length as u64).read_to_end(&mut body)? < length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    borsh::from_slice(&body).map_err(|error| invalid(format!("damaged message: {error}")))
}

fn within_limit(length: usize) -> io::Result<usize> {
    match length {
        ..=MAX_BODY => Ok(length),
        _ => Err(invalid("the request is larger than the limit of 16 MiB".into())),
    }
}

fn invalid(why: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}
