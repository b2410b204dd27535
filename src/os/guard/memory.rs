//! Strings and lists of strings in another process, with the errors that exec itself would give.

use std::collections::hash_map::Entry;
use std::io::IoSliceMut;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

/// It divides every page size, so a block is mapped whole or not at all.
const BLOCK: usize = 1024;
/// The kernel's most for arguments and environment together, pointers included.
const MAX_TOTAL: usize = 6 << 20;

pub struct Memory {
    pid: Pid,
    pointer_size: usize,
    blocks: FxHashMap<usize, Vec<u8>>,
    room: usize,
}

impl Memory {
    pub fn of(pid: i32, pointer_size: usize) -> Memory {
        Memory {
            pid: Pid::from_raw(pid),
            pointer_size,
            blocks: FxHashMap::default(),
            room: MAX_TOTAL,
        }
    }

    pub fn string(&mut self, mut address: usize) -> nix::Result<Vec<u8>> {
        let mut string = Vec::new();
        loop {
            let rest = self.rest_of_block(address)?;
            let end = rest.iter().position(|&byte| byte == 0);
            let length = end.unwrap_or(rest.len());
            string.extend_from_slice(&rest[..length]);
            self.spend(length)?;
            if end.is_some() {
                return Ok(string);
            }
            address = address.wrapping_add(length);
        }
    }

    /// A list that ends with a null pointer. The kernel takes no list for an empty one.
    pub fn strings(&mut self, mut address: usize) -> nix::Result<Vec<Vec<u8>>> {
        let mut strings = Vec::new();
        while address != 0 {
            match self.pointer(address)? {
                0 => break,
                string => strings.push(self.string(string)?),
            }
            address = address.wrapping_add(self.pointer_size);
        }
        Ok(strings)
    }

    fn pointer(&mut self, address: usize) -> nix::Result<usize> {
        self.spend(self.pointer_size)?;
        let (mut bytes, mut filled) = ([0; size_of::<usize>()], 0);
        // One that is not aligned can lie across two blocks.
        while filled < self.pointer_size {
            let wanted = self.pointer_size - filled;
            let rest = self.rest_of_block(address.wrapping_add(filled))?;
            let length = wanted.min(rest.len());
            bytes[filled..filled + length].copy_from_slice(&rest[..length]);
            filled += length;
        }
        Ok(usize::from_le_bytes(bytes))
    }

    fn spend(&mut self, bytes: usize) -> nix::Result<()> {
        self.room = self.room.checked_sub(bytes).ok_or(Errno::E2BIG)?;
        Ok(())
    }

    fn rest_of_block(&mut self, address: usize) -> nix::Result<&[u8]> {
        let base = address - address % BLOCK;
        if self.blocks.len() > MAX_TOTAL / BLOCK {
            self.blocks.clear();
        }
        let block = match self.blocks.entry(base) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let (mut block, remote) = (vec![0; BLOCK], RemoteIoVec { base, len: BLOCK });
                process_vm_readv(self.pid, &mut [IoSliceMut::new(&mut block)], &[remote])?;
                place.insert(block)
            }
        };
        Ok(&block[address - base..])
    }
}
