//! The kinds of memory that an application can ask for.

use super::DeviceIndex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    CoarseSvm,
    FineSvm,
    /// Fine-grain SVM with atomics, through which the host and a running kernel may talk.
    AtomicSvm,
    Buffer,
    /// A buffer that the application wants in host memory.
    HostBuffer,
    /// They may talk through this too.
    HostUsm,
    SharedUsm,
    /// Only the GPU at this position in the context has it.
    DeviceUsm(u8),
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct UsmKinds: u8 {
        const HOST = 1;
        const DEVICE = 2;
        const SHARED = 4;
    }
}

/// The USM that a launch may reach without naming it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UsmScope {
    pub kinds: UsmKinds,
    pub device: DeviceIndex,
}

impl MemoryKind {
    pub fn of_device(device: DeviceIndex) -> Self {
        Self::DeviceUsm(device.0.try_into().expect("Linux has fewer render nodes"))
    }

    /// Whether the application knows it by its address. USM is SVM too.
    pub fn is_svm(self) -> bool {
        !matches!(self, Self::Buffer | Self::HostBuffer)
    }

    /// Whether the host uses it with no map.
    pub fn is_fine_grain(self) -> bool {
        matches!(
            self,
            Self::FineSvm | Self::AtomicSvm | Self::HostUsm | Self::SharedUsm
        )
    }

    #[inline]
    pub fn is_usm(self) -> bool {
        !self.usm_kind().is_empty()
    }

    /// Empty if it is no USM.
    #[inline]
    pub fn usm_kind(self) -> UsmKinds {
        match self {
            Self::HostUsm => UsmKinds::HOST,
            Self::SharedUsm => UsmKinds::SHARED,
            Self::DeviceUsm(_) => UsmKinds::DEVICE,
            _ => UsmKinds::empty(),
        }
    }

    /// The only GPU that can use it, if not all can.
    #[inline]
    pub fn owner(self) -> Option<DeviceIndex> {
        match self {
            Self::DeviceUsm(device) => Some(DeviceIndex(device.into())),
            _ => None,
        }
    }

    /// Counts the kinds, from 0.
    #[inline]
    pub(super) fn number(self) -> usize {
        match self {
            Self::CoarseSvm => 0,
            Self::FineSvm => 1,
            Self::AtomicSvm => 2,
            Self::Buffer => 3,
            Self::HostBuffer => 4,
            Self::HostUsm => 5,
            Self::SharedUsm => 6,
            Self::DeviceUsm(device) => 7 + usize::from(device),
        }
    }
}

impl UsmScope {
    #[inline]
    pub fn covers(self, kind: MemoryKind) -> bool {
        self.kinds.intersects(kind.usm_kind()) && kind.owner().is_none_or(|it| it == self.device)
    }
}
