//! Decoded code, kept between dispatches.
//!
//! Code is decoded in blocks that end at the first jump. A block remembers its words, and each
//! thread of each dispatch compares them with memory before its first use. So reused memory never
//! runs stale code, and a fetch that would fault does.

use crate::Access;
use crate::clause::Clause;
use crate::decode::{Target, decode};
use crate::exec::Trap;
use crate::exec::host_memory::load;
use crate::exec::watch::Watch;
use crate::inst::{Inst, Kind, Needs};
use crate::isa::Generation::Gfx9;
use crate::launch::Launch;
use crate::tlb::{Tlb, truncate};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

const MAX_BLOCK_WORDS: usize = 1024;
/// A cache that holds this many words starts afresh.
const MAX_CACHED_WORDS: usize = 1 << 19;

pub struct Block {
    pub start: u64,
    words: Vec<u32>,
    /// Each with its offset in words.
    pub insts: Vec<(Inst, u16)>,
    /// The most that any of them needs.
    needs: Needs,
    /// The first load that ends a run which cannot be replayed, and the register at fault.
    unreplayable: Option<(u64, String)>,
}

impl Block {
    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.address(self.words.len())
    }

    #[inline(always)]
    pub fn address(&self, word: usize) -> u64 {
        self.start.wrapping_add(4 * word as u64)
    }

    /// A failed fetch ends the block, and faults only if it is the first instruction's.
    fn decode(target: Target, start: u64, tlb: &mut Tlb) -> Result<Self, Box<Trap>> {
        let mut block = Self {
            start,
            words: Vec::new(),
            insts: Vec::new(),
            needs: Needs::default(),
            unreplayable: None,
        };
        let (mut indexing, mut clause) = (None, Clause::default());
        while block.words.len() < MAX_BLOCK_WORDS || indexing.is_some() {
            if block.words.len() > usize::from(u16::MAX) {
                return Err(Trap::violation(0, "VGPR indexing mode never ends"));
            }
            let (offset, mut failure) = (block.words.len(), None);
            let decoded = decode(target, block.end(), &mut indexing, &mut || {
                let word = tlb
                    .read(block.end(), Access::Execute)
                    .map_err(|trap| failure = Some(trap))
                    .ok()?;
                block.words.push(word);
                Some(word)
            });
            let Some(inst) = decoded else {
                block.words.truncate(offset);
                return failure.filter(|_| offset == 0).map_or(Ok(block), Err);
            };
            block.needs = block.needs.and(inst.needs);
            if target.isa.generation() == Gfx9
                && let Some(register) = clause.add(&inst.kind)
            {
                let address = block.address(offset);
                block.unreplayable.get_or_insert((address, register));
            }
            let ends = matches!(inst.kind, Kind::Flow(_));
            block.insts.extend(
                inst.into_steps()
                    .into_iter()
                    .map(|step| (step, offset as u16)),
            );
            if ends {
                break;
            }
        }
        Ok(block)
    }

    fn is_current(&self, tlb: &mut Tlb) -> bool {
        let mut words = self.words.iter().enumerate();
        let span = tlb.span(self.start, Access::Execute, 0).ok();
        if let Some(host) = span.and_then(|it| it.locate(self.start, 4 * self.words.len() as u64)) {
            // SAFETY: all the words are inside a window.
            return words.all(|(at, &word)| unsafe { load::<4>(host.add(4 * at)) } == word.into());
        }
        words.all(|(index, &word)| {
            tlb.read(self.address(index), Access::Execute)
                .is_ok_and(|now| now == word)
        })
    }
}

#[derive(Default)]
struct Blocks {
    by_start: HashMap<(Target, u64), Arc<Block>>,
    words: usize,
}

impl Blocks {
    fn insert(&mut self, target: Target, block: &Arc<Block>) {
        if self.words > MAX_CACHED_WORDS {
            *self = Self::default();
        }
        self.words += block.words.len();
        self.by_start.insert((target, block.start), block.clone());
    }
}

/// The blocks of a GPU, which may be out of date.
#[derive(Default)]
pub struct SharedCode(Mutex<Blocks>);

const RECENT: usize = 512;

/// The blocks that one thread has checked during one dispatch.
pub struct CheckedCode<'a> {
    shared: &'a SharedCode,
    launch: &'a Launch,
    replays: bool,
    in_handler: bool,
    /// Of all the checked blocks together.
    needs: Needs,
    checked: Vec<Arc<Block>>,
    /// Places in `checked`: by start, and a guess by a hash of the start.
    places: BTreeMap<u64, u16>,
    recent: [u16; RECENT],
    /// The words of all of `checked`.
    words: usize,
}

impl<'a> CheckedCode<'a> {
    pub fn new(shared: &'a SharedCode, launch: &'a Launch, replays: bool) -> Self {
        Self {
            shared,
            launch,
            replays,
            in_handler: false,
            needs: Needs::default(),
            checked: Vec::new(),
            places: BTreeMap::new(),
            recent: [0; RECENT],
            words: 0,
        }
    }

    /// An empty one for the trap handler, in which the same words may mean something else.
    pub fn for_handler(&self) -> Self {
        Self {
            in_handler: true,
            ..Self::new(self.shared, self.launch, self.replays)
        }
    }

    pub fn forget(&mut self) {
        *self = Self {
            in_handler: self.in_handler,
            ..Self::new(self.shared, self.launch, self.replays)
        };
    }

    #[inline(always)]
    pub fn block(
        &mut self,
        pc: u64,
        tlb: &mut Tlb,
        watch: &mut Watch,
    ) -> Result<&Block, Box<Trap>> {
        let index = (pc / 4) as usize % RECENT;
        let guess = self.checked.get(usize::from(self.recent[index]));
        if guess.is_none_or(|block| block.start != pc) {
            self.recent[index] = self.find(pc, tlb, watch)?;
        }
        Ok(&self.checked[usize::from(self.recent[index])])
    }

    /// Gives the block's place in `checked`.
    #[inline(never)]
    fn find(&mut self, pc: u64, tlb: &mut Tlb, watch: &mut Watch) -> Result<u16, Box<Trap>> {
        let target = Target {
            in_handler: self.in_handler,
            ..self.launch.target
        };
        let key = (target, pc);
        if let Some(&place) = self.places.get(&pc) {
            return Ok(place);
        }
        if !pc.is_multiple_of(4) {
            return Err(Trap::violation(
                0,
                "a jump to an address that is no multiple of 4",
            ));
        }
        let shared = || self.shared.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = shared().by_start.get(&key).cloned();
        let block = match known {
            Some(block) if block.is_current(tlb) => block,
            _ => {
                let block = Arc::new(Block::decode(target, pc, tlb)?);
                shared().insert(target, &block);
                block
            }
        };
        self.check_sgprs(&block)?;
        self.check_prefetch(&block, tlb)?;
        self.check_replay(&block)?;
        watch.fetch(pc, 4 * block.words.len() as u64);
        if self.words > MAX_CACHED_WORDS || self.checked.len() > usize::from(u16::MAX) {
            (self.checked, self.places, self.words) = Default::default();
        }
        let place = self.checked.len() as u16;
        self.words += block.words.len();
        self.places.insert(pc, place);
        self.checked.push(block);
        Ok(place)
    }

    fn check_sgprs(&mut self, block: &Block) -> Result<(), Box<Trap>> {
        self.needs = self.needs.and(block.needs);
        let Needs {
            sgprs,
            special_sgprs,
            ..
        } = self.needs;
        match self.launch.sgprs_allocated {
            Some(allocated) if u32::from(sgprs + special_sgprs) > allocated => {
                let beside = match special_sgprs {
                    0 => "",
                    2 => " beside VCC",
                    _ => " beside FLAT_SCRATCH",
                };
                let last = sgprs - 1;
                Err(Trap::violation(
                    0,
                    format!(
                        "s{last} does not fit{beside} in the {allocated} SGPRs of COMPUTE_PGM_RSRC1"
                    ),
                ))
            }
            _ => Ok(()),
        }
    }

    fn check_replay(&self, block: &Block) -> Result<(), Box<Trap>> {
        match &block.unreplayable {
            Some((address, register)) if self.replays => Err(Trap::violation(
                0,
                format!(
                    "the loads up to pc {:#x} both read and write {register}, so they cannot be replayed: \
                 XNACK is on, and the code was not built for it",
                    truncate(*address)
                ),
            )),
            _ => Ok(()),
        }
    }

    /// A prefetch faults like any fetch (Mesa, ac_rtld_open).
    fn check_prefetch(&self, block: &Block, tlb: &mut Tlb) -> Result<(), Box<Trap>> {
        let on_launch = if block.start == self.launch.entry {
            self.launch.initial_prefetch
        } else {
            0
        };
        let ahead = self.launch.target.isa.traits().prefetch;
        for (start, bytes, cause) in [
            (block.end(), ahead, "instruction prefetch"),
            (block.start, on_launch, "COMPUTE_PGM_RSRC3.INST_PREF_SIZE"),
        ] {
            // No page is smaller than the step.
            for offset in (0..bytes).rev().step_by(4096) {
                let address = start.wrapping_add(offset);
                if tlb.span(address, Access::Execute, 0).is_err() {
                    let (start, address) = (truncate(start), truncate(address));
                    return Err(Trap::violation(
                        0,
                        format!(
                            "{cause} reads {bytes} bytes from {start:#x}, and faults at {address:#x}"
                        ),
                    ));
                }
            }
        }
        Ok(())
    }
}
