//! Gathers what a dispatch does while it runs: its instructions, and the cache lines that it touches.
//! It keeps only sums and sets, so the order in which threads run the work-groups does not show.

use std::collections::HashMap;

use rescl_sim_shader::{AccessKind, Cache, MemoryAccess, Scope, Shape};

pub const LINE: u64 = 64;
/// The lines that one mask holds. They are one page, and so in one mapping.
pub const BLOCK: u64 = 64 * LINE;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Path {
    Instruction,
    Scalar,
    Vector,
    Scratch,
}

pub const PATH_NAMES: [&str; 4] = ["instruction", "scalar", "vector", "scratch"];

/// Accesses that are alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Class {
    pub block: u64,
    pub path: Path,
    /// An atomic counts as a read and as a write.
    pub write: bool,
    /// Whether they have system scope, and so pass L2 by.
    pub past_l2: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Touches {
    pub lines: u64,
    /// Lines again for each access.
    pub count: u64,
}

#[derive(Default)]
pub struct Usage {
    pub shape: Shape,
    pub instructions: u64,
    pub touches: HashMap<Class, Touches>,
    /// The vector instructions that wait for memory, outside scratch and in it.
    pub reads: [u64; 2],
    /// How many atomics each word has had.
    pub atomics: HashMap<u64, u64>,
    /// The lines of the running instruction. They are reported in pieces, by lane and by dword.
    running: Vec<(Class, u64)>,
}

/// The lines of a range, as blocks with their masks.
pub fn blocks(start: u64, len: u64) -> impl Iterator<Item = (u64, u64)> {
    let (first, last) = (start / LINE, (start + len.max(1) - 1) / LINE);
    (first / 64..=last / 64).map(move |block| {
        let [low, high] = [first.max(64 * block), last.min(64 * block + 63)].map(|line| line % 64);
        (block, (u64::MAX << low) & (u64::MAX >> (63 - high)))
    })
}

impl Usage {
    pub fn access(&mut self, access: &MemoryAccess) {
        let path = match access.path {
            Cache::Instruction => Path::Instruction,
            Cache::Scalar if access.scope == Scope::ComputeUnit => Path::Scalar,
            _ if access.scratch => Path::Scratch,
            _ => Path::Vector,
        };
        let directions: &[bool] = match access.kind {
            AccessKind::Read | AccessKind::Fetch => &[false],
            AccessKind::Write => &[true],
            AccessKind::Atomic => &[false, true],
        };
        if path >= Path::Vector && !directions[0] && self.running.is_empty() {
            self.reads[usize::from(access.scratch)] += 1;
        }
        for (block, lines) in blocks(access.start.0, access.len) {
            for &write in directions {
                let class = Class {
                    block,
                    path,
                    write,
                    past_l2: access.scope == Scope::System,
                };
                match self.running.iter_mut().rfind(|(known, _)| *known == class) {
                    Some((_, known)) => *known |= lines,
                    None => self.running.push((class, lines)),
                }
            }
        }
        // The shader core tells only of a vector instruction's end.
        if access.path != Cache::Vector {
            self.instruction_ended();
        }
    }

    pub fn instruction_ended(&mut self) {
        while let Some((class, lines)) = self.running.pop() {
            let count = lines.count_ones().into();
            self.touch(class, Touches { lines, count });
        }
    }

    pub fn atomic(&mut self, address: u64) {
        *self.atomics.entry(address).or_default() += 1;
    }

    fn touch(&mut self, class: Class, more: Touches) {
        let touches = self.touches.entry(class).or_default();
        touches.lines |= more.lines;
        touches.count += more.count;
    }

    /// Adds another thread's share.
    pub fn merge(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.reads = [0, 1].map(|index| self.reads[index] + other.reads[index]);
        for (class, touches) in other.touches {
            self.touch(class, touches);
        }
        for (address, count) in other.atomics {
            *self.atomics.entry(address).or_default() += count;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instruction_counts_each_of_its_lines_once() {
        let mut usage = Usage::default();
        for _instruction in 0..3 {
            for (dword, lane) in (0..4).flat_map(|dword| (0..32).map(move |lane| (dword, lane))) {
                usage.access(&MemoryAccess {
                    group: 0,
                    start: rescl_sim_shader::GpuAddress(16 * lane + 4 * dword),
                    len: 4,
                    kind: AccessKind::Read,
                    path: Cache::Vector,
                    scope: Scope::ComputeUnit,
                    scratch: false,
                });
            }
            usage.instruction_ended();
        }
        let counts: Vec<_> = usage.touches.values().map(|it| it.count).collect();
        assert_eq!((counts, usage.reads), (vec![3 * 8], [3, 0]));
    }

    #[test]
    fn a_range_has_every_line_that_it_touches() {
        let of = |start, len| blocks(start, len).collect::<Vec<_>>();
        assert_eq!(of(0, 64), [(0, 1)]);
        assert_eq!(of(60, 8), [(0, 3)]);
        let long = of(BLOCK - 4, BLOCK + 8);
        assert_eq!(long, [(0, 1 << 63), (1, u64::MAX), (2, 1)]);
    }
}
