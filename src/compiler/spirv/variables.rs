//! Variables at program scope.

use spirv::{BuiltIn, Decoration, LinkageType};

use super::constants::Constant;
use super::globals::{Global, Globals, linkage_text};
use super::output::own_symbol;
use super::types::{Space, Type};
use super::words::{Id, Instruction, Result, unsupported};
use crate::compiler::symbols::symbol;
use crate::compiler::variables::{HostAccess, Naming, alias};

impl Globals<'_> {
    pub fn read_variable(&mut self, it: Instruction, pointer: &Type, id: Id) -> Result<Global> {
        if let Some(number) = self.annotations.number(id, Decoration::BuiltIn) {
            let unknown = || format!("the built-in variable {number} is unknown");
            return BuiltIn::from_u32(number)
                .map(Global::BuiltIn)
                .ok_or_else(unknown);
        }
        let (space, ty) = (pointer.space()?, self.pointee(pointer)?);
        let alignment = self.alignment(id, &ty)?;
        let initial = it
            .operands
            .get(1)
            .map(|&it| self.constant_of(it, &ty))
            .transpose()?;
        let for_host = self.annotations.host_access(id)?;
        let host_writes = (for_host.as_ref()).is_some_and(|it| it.1.contains(HostAccess::WRITE));
        let is_constant = space == Space::Constant
            || (initial.is_some()
                && self.annotations.has(id, Decoration::Constant)
                && !host_writes);
        let initial = match (space, initial) {
            (Space::Private, Some(initial)) if is_constant => return Ok(Global::Private(initial)),
            (Space::Private | Space::Generic, _) => {
                return unsupported("at program scope, a variable of this storage class");
            }
            (Space::Local, None | Some(Constant::Undefined)) => Constant::Undefined,
            (Space::Local, _) => return unsupported("an initialiser for local memory"),
            (_, initial) => initial.unwrap_or(Constant::Null),
        };
        let linkage = self.annotations.linkage(id)?;
        let name = linkage
            .as_ref()
            .map_or_else(|| own_symbol(id), |it| symbol(&it.0));
        self.output.define(&name)?;
        if space == Space::Global && !matches!(linkage, Some((_, LinkageType::Import))) {
            let access = for_host.as_ref().map_or(HostAccess::all(), |it| it.1);
            let exported = linkage.as_ref().filter(|it| it.1 == LinkageType::Export);
            let aliases = [
                for_host.map(|it| alias(Naming::Decoration, access, &it.0)),
                exported.map(|it| alias(Naming::Export, access, &it.0)),
            ];
            for alias in aliases.iter().flatten() {
                self.output.alias(alias, &name, ty.stored())?;
            }
        }
        let linkage = linkage.map(|it| it.1);
        let mut content = String::new();
        match linkage {
            Some(LinkageType::Import) => content = ty.stored().to_string(),
            _ => initial.write_stored(&ty, &mut content, &mut self.output.budget)?,
        }
        let (linkage, space) = (linkage_text(linkage), space as u32);
        let kind = if is_constant { "constant" } else { "global" };
        let described = self
            .lines
            .as_mut()
            .map(|it| it.global(id, &self.annotations, &mut self.output));
        let described = described.unwrap_or_default();
        self.output.line(format_args!(
            "@{name} = {linkage} addrspace({space}) {kind} {content}, align {alignment}{described}"
        ));
        Ok(Global::Constant(Constant::Expression(
            format!("@{name}").into(),
        )))
    }
}
