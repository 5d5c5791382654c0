//! A launch on the heap, where it need not be moved on its way through a queue. The boxes go
//! round, with the room that their last launch had for arguments, so a launch allocates nothing.

use std::mem;
use std::ops::Deref;

use super::Result;
use super::launch::{Launch, Storage};

pub struct LaunchBox(Box<Content>);

/// A box with no launch in it.
#[derive(Default)]
pub struct SpareBox(Box<Content>);

// It is only ever in a box.
#[allow(clippy::large_enum_variant)]
enum Content {
    Launch(Launch),
    Spare(Storage),
}

impl Default for Content {
    fn default() -> Self {
        Self::Spare(Storage::default())
    }
}

impl SpareBox {
    pub(super) fn fill(
        self,
        make: impl FnOnce(Storage) -> Result<Option<Launch>>,
    ) -> Result<Option<LaunchBox>> {
        let Self(mut content) = self;
        let Content::Spare(storage) = &mut *content else {
            unreachable!("a spare box has no launch");
        };
        Ok(make(mem::take(storage))?.map(|launch| {
            *content = Content::Launch(launch);
            LaunchBox(content)
        }))
    }
}

impl LaunchBox {
    pub(super) fn launch_mut(&mut self) -> &mut Launch {
        match &mut *self.0 {
            Content::Launch(launch) => launch,
            Content::Spare(_) => unreachable!("a launch's box has it"),
        }
    }

    /// Lets go of all memory.
    pub(super) fn empty(mut self) -> SpareBox {
        let mut storage = mem::take(&mut self.launch_mut().storage);
        // The sets go first, so that buffers' destructor callbacks find their memory unmapped.
        *self.0 = Content::default();
        storage.uses.clear();
        *self.0 = Content::Spare(storage);
        SpareBox(self.0)
    }
}

impl Deref for LaunchBox {
    type Target = Launch;

    fn deref(&self) -> &Launch {
        match &*self.0 {
            Content::Launch(launch) => launch,
            Content::Spare(_) => unreachable!("a launch's box has it"),
        }
    }
}
