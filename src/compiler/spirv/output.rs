//! The IR that is being written, and the limit on its size.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use super::words::{Result, require};

/// A small module can describe a vast program, with composites that repeat each other. So the IR may
/// have this many bytes, and so many more for each byte of the module.
const BASE_BYTES: usize = 16 << 20;
const GROWTH: usize = 64;
/// The template's nodes have smaller numbers.
const FIRST_NODE: usize = 1000;

/// The attribute groups.
pub const FUNCTION: &str = "#0";
pub const CALL: &str = "#1";
const FIRST_KERNEL_GROUP: usize = 2;

pub struct Budget {
    limit: usize,
    spent: usize,
}

impl Budget {
    /// The next call of `spend` fails if this was too much.
    pub fn note(&mut self, bytes: usize) {
        self.spent = self.spent.saturating_add(bytes);
    }

    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.note(bytes);
        require!(
            self.spent <= self.limit,
            "the module grows past its limit of {} bytes of IR",
            self.limit
        );
        Ok(())
    }
}

pub struct Output {
    pub budget: Budget,
    text: String,
    nodes: usize,
    kernel_groups: Vec<String>,
    defined: HashSet<String>,
    declarations: BTreeMap<String, String>,
    /// With their types.
    kept: Vec<String>,
}

impl Output {
    pub fn for_module_of(bytes: usize) -> Self {
        Self {
            budget: Budget {
                limit: BASE_BYTES + GROWTH * bytes,
                spent: 0,
            },
            text: String::new(),
            nodes: FIRST_NODE,
            kernel_groups: Vec::new(),
            defined: HashSet::new(),
            declarations: BTreeMap::new(),
            kept: Vec::new(),
        }
    }

    pub fn line(&mut self, line: impl std::fmt::Display) {
        let start = self.text.len();
        let _ = writeln!(self.text, "{line}");
        self.budget.note(self.text.len() - start);
    }

    /// The name that the next node of metadata will get.
    pub fn next_node(&self) -> String {
        format!("!{}", self.nodes)
    }

    pub fn node(&mut self, content: impl std::fmt::Display) -> String {
        let name = self.next_node();
        self.nodes += 1;
        self.line(format_args!("{name} = {content}"));
        name
    }

    pub fn tuple(&mut self, items: impl IntoIterator<Item = String>) -> String {
        self.node(format_args!("!{{{}}}", Vec::from_iter(items).join(", ")))
    }

    /// The name of a group with a kernel's attributes.
    pub fn kernel_group(&mut self, attributes: String) -> String {
        let known = self.kernel_groups.iter().position(|it| *it == attributes);
        let index = known.unwrap_or(self.kernel_groups.len());
        let name = format!("#{}", FIRST_KERNEL_GROUP + index);
        if known.is_none() {
            self.line(format_args!("attributes {name} = {{ {attributes} }}"));
            self.kernel_groups.push(attributes);
        }
        name
    }

    pub fn define(&mut self, symbol: &str) -> Result<()> {
        self.budget.spend(symbol.len())?;
        require!(
            self.defined.insert(symbol.into()),
            "the name {symbol} is defined twice"
        );
        Ok(())
    }

    /// Notes a function that is called, which the module may yet define.
    pub fn declare(&mut self, symbol: &str, declaration: impl FnOnce() -> String) {
        if !self.declarations.contains_key(symbol) {
            self.declarations.insert(symbol.into(), declaration());
        }
    }

    /// Gives a variable in global memory a second symbol, which the optimiser must keep.
    pub fn alias(&mut self, alias: &str, variable: &str, ty: impl std::fmt::Display) -> Result<()> {
        self.define(alias)?;
        self.line(format_args!(
            "@{alias} = weak_odr hidden alias {ty}, ptr addrspace(1) @{variable}"
        ));
        self.kept.push(format!(
            "ptr addrspacecast (ptr addrspace(1) @{alias} to ptr)"
        ));
        Ok(())
    }

    pub fn finish(mut self) -> String {
        if let (count @ 1.., list) = (self.kept.len(), self.kept.join(", ")) {
            self.line(format_args!(
                r#"@llvm.used = appending addrspace(1) global [{count} x ptr] [{list}], section "llvm.metadata""#
            ));
        }
        for (symbol, declaration) in &self.declarations {
            if !self.defined.contains(symbol) {
                let _ = writeln!(self.text, "{declaration}");
            }
        }
        self.text
    }
}

/// The symbol of a function or a variable that other modules cannot name.
pub fn own_symbol(id: u32) -> String {
    format!("__rescl.spirv.{id}")
}
