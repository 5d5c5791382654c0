//! The functions whose address is taken. ir/indirect_calls.rs makes the calls through such pointers.
//!
//! A pointer holds a token, and not an address. Producers keep these pointers in the storage class of
//! private variables, and cast them to others of that class, which have 32 bits on the GPU.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::annotations::Annotations;
use super::words::{Id, Instruction, Result};
use crate::compiler::ir::indirect_calls::TARGET;
use crate::compiler::symbols::hexadecimal;

pub struct Targets<'a> {
    module: &'a [u8],
    /// Of the module, once it is needed.
    digest: Option<Vec<u8>>,
    /// Each has the instruction that took its address, and the symbol that announces it.
    pub by_function: BTreeMap<Id, (Instruction<'a>, u32, String)>,
}

impl<'a> Targets<'a> {
    pub fn of(module: &'a [u8]) -> Self {
        Self {
            module,
            digest: None,
            by_function: BTreeMap::new(),
        }
    }

    /// Gives the token, which is the same in every module that can name the function.
    pub fn add(&mut self, it: Instruction<'a>, annotations: &Annotations) -> Result<u32> {
        let id = it.word(0)?;
        if let Some(known) = self.by_function.get(&id) {
            return Ok(known.1);
        }
        let identity = annotations.linkage(id)?.map(|it| it.0).unwrap_or_else(|| {
            let module = (self.digest).get_or_insert_with(|| Sha256::digest(self.module).to_vec());
            [module, &id.to_le_bytes()[..]].concat()
        });
        let digest = Sha256::digest(identity);
        // It is not null in any address space, and even, as C++'s pointers to members need.
        let token = (u32::from_le_bytes([0, 1, 2, 3].map(|at| digest[at])) & 0x7fff_fffe).max(2);
        let symbol = format!("{TARGET}{token}.{}", hexadecimal(&digest[4..12]));
        self.by_function.insert(id, (it, token, symbol));
        Ok(token)
    }
}
