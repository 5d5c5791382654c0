//! The variables at program scope that the host may read and write by name.
//!
//! Each has an alias whose symbol holds the name and the access. That lasts through links and program
//! binaries, and keeps the optimiser from assuming that only kernels change the variable.

use std::collections::HashMap;

use bitflags::bitflags;

use super::symbols::{from_hexadecimal, hexadecimal};

const PREFIX: &str = "__rescl.variable.";

bitflags! {
    /// The bits are those of SPIR-V's `HostAccessQualifier`.
    #[derive(Clone, Copy, Debug)]
    pub struct HostAccess: u32 {
        const READ = 1;
        const WRITE = 2;
    }
}

/// Where a name comes from. The first kind is looked for first.
#[derive(Clone, Copy)]
pub(super) enum Naming {
    Decoration,
    Export,
}

#[derive(Clone, Copy, Debug)]
pub struct HostVariable {
    /// In the code object's image.
    pub offset: usize,
    pub size: usize,
    pub access: HostAccess,
}

#[derive(Debug, Default)]
pub struct HostVariables([HashMap<Vec<u8>, HostVariable>; 2]);

pub(super) fn alias(naming: Naming, access: HostAccess, name: &[u8]) -> String {
    format!(
        "{PREFIX}{}{}{}",
        naming as u8,
        access.bits(),
        hexadecimal(name)
    )
}

impl HostVariables {
    /// Takes any symbol of data. `most` is what its segment allows.
    pub(super) fn note(
        &mut self,
        symbol: &[u8],
        offset: usize,
        size: usize,
        most: HostAccess,
    ) -> Option<()> {
        let (&[naming, access], name) = symbol
            .strip_prefix(PREFIX.as_bytes())?
            .split_first_chunk()?;
        let [naming, access] = [naming, access].map(|digit| digit.wrapping_sub(b'0'));
        let access = HostAccess::from_bits(access.into())? & most;
        let name = from_hexadecimal(str::from_utf8(name).ok()?)?;
        self.0.get_mut(usize::from(naming))?.insert(
            name,
            HostVariable {
                offset,
                size,
                access,
            },
        );
        Some(())
    }

    pub fn named(&self, name: &[u8]) -> Option<HostVariable> {
        self.0.iter().find_map(|it| it.get(name)).copied()
    }
}
