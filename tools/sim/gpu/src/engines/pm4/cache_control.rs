//! The cache operations of ACQUIRE_MEM and RELEASE_MEM. gfx9 and the later chips encode them
//! differently, and this module turns both forms into the actions that the hazard checks follow.

use super::fields::{Field, only};
use crate::hazards::{CacheActions, CacheNames};

/// What one bit asks for.
#[derive(Clone, Copy, PartialEq)]
enum Request {
    Instruction,
    Scalar,
    Vector,
    Gl1,
    L2Invalidate,
    L2WriteBack,
    /// Limits the two above to the MTYPEs that userspace caches.
    NonCoherent,
    /// These touch only what a compute job does not keep: metadata and scalar stores.
    MetadataInvalidate,
    MetadataWriteBack,
    ScalarWriteBack,
}

pub struct Bit {
    /// For `drop` and the journal.
    pub name: &'static str,
    pub mask: u32,
    request: Request,
    /// A C expression for `mask`.
    #[cfg(test)]
    pub kernel: &'static str,
}

/// One dword with cache operations.
pub struct Layout {
    pub name: &'static str,
    pub bits: &'static [Bit],
    /// Orders the operations among themselves, which nothing here depends on.
    pub sequence: Option<Field>,
}

pub struct CacheFormat {
    pub acquire: Layout,
    pub release: Layout,
    /// Whether ACQUIRE_MEM has GCR_CNTL as one more dword.
    pub gcr: bool,
    pub names: CacheNames,
}

macro_rules! bits {
    ($packet:literal, $prefix:literal, $suffix:literal:
     $($name:literal = $bit:literal, $request:ident;)*) => {
        &[$(Bit {
            name: concat!($packet, ".", $name),
            mask: 1 << $bit,
            request: Request::$request,
            #[cfg(test)]
            kernel: concat!($prefix, $name, $suffix),
        }),*]
    };
}

const ACQUIRE: &str = "ACQUIRE_MEM with";
const WAIT: &str = "EVENT_WRITE of CS_PARTIAL_FLUSH is missing";

pub static GFX9: CacheFormat = CacheFormat {
    acquire: Layout {
        name: "CP_COHER_CNTL",
        bits: bits! {
            "ACQUIRE_MEM", "PACKET3_ACQUIRE_MEM_CP_COHER_CNTL_", "(1)":
            "TC_NC_ACTION_ENA" = 3, NonCoherent;
            "TC_INV_METADATA_ACTION_ENA" = 5, MetadataInvalidate;
            "TC_WB_ACTION_ENA" = 18, L2WriteBack;
            "TCL1_ACTION_ENA" = 22, Vector;
            "TC_ACTION_ENA" = 23, L2Invalidate;
            "SH_KCACHE_ACTION_ENA" = 27, Scalar;
            "SH_ICACHE_ACTION_ENA" = 29, Instruction;
            "SH_KCACHE_WB_ACTION_ENA" = 30, ScalarWriteBack;
        },
        sequence: None,
    },
    release: Layout {
        name: "the event word",
        bits: bits! {
            "RELEASE_MEM", "EOP_", "":
            "TC_WB_ACTION_EN" = 15, L2WriteBack;
            "TCL1_ACTION_EN" = 16, Vector;
            "TC_ACTION_EN" = 17, L2Invalidate;
            "TC_NC_ACTION_EN" = 19, NonCoherent;
            "TC_MD_ACTION_EN" = 21, MetadataInvalidate;
        },
        sequence: None,
    },
    gcr: false,
    names: CacheNames {
        acquire: ACQUIRE,
        wait: WAIT,
        invalidate: [
            "SH_ICACHE_ACTION_ENA",
            "SH_KCACHE_ACTION_ENA",
            "TCL1_ACTION_ENA",
            "",
            "TC_ACTION_ENA and TC_WB_ACTION_ENA",
        ],
        acquire_write_back: "TC_WB_ACTION_ENA and TC_NC_ACTION_ENA",
        release_write_back: "TC_WB_ACTION_EN and TC_NC_ACTION_EN",
    },
};

pub static GFX10: CacheFormat = CacheFormat {
    acquire: Layout {
        name: "GCR_CNTL",
        bits: bits! {
            "ACQUIRE_MEM", "PACKET3_ACQUIRE_MEM_GCR_CNTL_", "(1)":
            "GLI_INV" = 0, Instruction;
            "GLM_WB" = 4, MetadataWriteBack;
            "GLM_INV" = 5, MetadataInvalidate;
            "GLK_WB" = 6, ScalarWriteBack;
            "GLK_INV" = 7, Scalar;
            "GLV_INV" = 8, Vector;
            "GL1_INV" = 9, Gl1;
            "GL2_INV" = 14, L2Invalidate;
            "GL2_WB" = 15, L2WriteBack;
        },
        sequence: Some(Field { low: 16, width: 2 }),
    },
    release: Layout {
        name: "the event word",
        bits: bits! {
            "RELEASE_MEM", "PACKET3_RELEASE_MEM_GCR_", "":
            "GLM_WB" = 12, MetadataWriteBack;
            "GLM_INV" = 13, MetadataInvalidate;
            "GLV_INV" = 14, Vector;
            "GL1_INV" = 15, Gl1;
            "GL2_INV" = 20, L2Invalidate;
            "GL2_WB" = 21, L2WriteBack;
        },
        sequence: Some(Field { low: 22, width: 2 }),
    },
    gcr: true,
    names: CacheNames {
        acquire: ACQUIRE,
        wait: WAIT,
        invalidate: ["GLI_INV", "GLK_INV", "GLV_INV", "GL1_INV", "GL2_INV"],
        acquire_write_back: "GL2_WB",
        release_write_back: "GL2_WB",
    },
};

/// The cache operations of one packet.
#[derive(Clone, Copy)]
pub struct CacheBits {
    layout: &'static Layout,
    gcr: bool,
    word: u32,
}

impl CacheBits {
    /// `others` is the mask of the word's remaining fields.
    pub fn decode(
        layout: &'static Layout,
        gcr: bool,
        word: u32,
        others: u32,
    ) -> Result<Self, String> {
        let others = others | layout.sequence.map_or(0, Field::mask);
        let known = layout.bits.iter().fold(others, |all, bit| all | bit.mask);
        only(layout.name, word, known)?;
        let bits = Self { layout, gcr, word };
        // (gfx_v10_0_ring_emit_fence)
        if bits.has(Request::MetadataWriteBack) && !bits.has(Request::MetadataInvalidate) {
            return Err("GLM_WB is set without GLM_INV".into());
        }
        Ok(bits)
    }

    fn has(self, request: Request) -> bool {
        let mut bits = self.layout.bits.iter();
        bits.any(|bit| bit.request == request && self.word & bit.mask != 0)
    }

    /// gfx9 is known to act only on some combinations (Mesa's si_emit_cache_flush). The others do
    /// no harm: kfdtest sends TC_ACTION_ENA alone.
    fn acts_on_l2(self) -> bool {
        self.gcr
            || self.has(Request::NonCoherent)
            || self.has(Request::L2Invalidate) && self.has(Request::L2WriteBack)
    }

    /// On gfx9, adds the write-back that an invalidation of L2 needs.
    pub fn completed(mut self) -> Self {
        if self.has(Request::L2Invalidate) && !self.acts_on_l2() {
            let mut bits = self.layout.bits.iter();
            let write_back = bits.find(|bit| bit.request == Request::L2WriteBack);
            self.word |= write_back.map_or(0, |bit| bit.mask);
        }
        self
    }

    /// What is done by the bits that `keep` lets through.
    pub fn actions(mut self, mut keep: impl FnMut(&'static str) -> bool) -> CacheActions {
        for bit in self.layout.bits {
            if self.word & bit.mask != 0 && !keep(bit.name) {
                self.word &= !bit.mask;
            }
        }
        CacheActions {
            invalidate: [
                self.has(Request::Instruction),
                self.has(Request::Scalar),
                self.has(Request::Vector),
                self.has(Request::Gl1),
                self.has(Request::L2Invalidate) && self.acts_on_l2(),
            ],
            write_back: self.has(Request::L2WriteBack) && self.acts_on_l2(),
        }
    }
}
