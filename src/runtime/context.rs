//! Puts together what a context's objects share.

use std::sync::Arc;

use opencl_sys::CL_COMMAND_WRITE_BUFFER;

use super::device::Device;
use super::lane::Lanes;
use super::queue::{EventUse, Queue};
use crate::command::{Op, Operand, Transfer};
use crate::error::{Result, error};
use crate::hw::{Gpu, GpuAddress, amdgpu};
use crate::mm::{DeviceIndex, MemoryKind, MemoryManager, PerDevice};
use crate::os::sync::Mutex;
use crate::os::{SETTINGS, arena};
use crate::sched::{DeviceGroup, ErrorCallback, GroupMember, LARGEST_UNPINNED, Order};
use crate::{callback, debug};

pub struct Context {
    /// For the first content of buffers. Each is made when one needs it.
    own_queues: PerDevice<Mutex<Option<Queue>>>,
    lanes: Arc<Lanes>,
    /// The largest allocation that every device takes.
    pub max_allocation: u64,
    pub group: Arc<DeviceGroup>,
}

impl Context {
    pub fn new(devices: &[&'static Device], on_error: Option<ErrorCallback>) -> Result<Self> {
        let adapters = Vec::from_iter(devices.iter().map(|device| &device.gpu));
        let (budgets, first) = (
            Vec::from_iter(devices.iter().map(|it| &it.budget)),
            devices[0],
        );
        let memory = match MemoryManager::recycled(&budgets) {
            Some(memory) => memory,
            None => {
                let vms = PerDevice::from_iter(amdgpu::create_vms(&adapters)?);
                MemoryManager::new(
                    vms,
                    first.gpu.integrated,
                    &first.budget,
                    SETTINGS.check.is_on(),
                )
            }
        };
        let vms = memory.vms();
        let gpus: PerDevice<&'static Gpu> = adapters.iter().map(|&adapter| &**adapter).collect();
        let members = (devices.iter().zip(vms.iter())).map(|(device, vm)| {
            let target = device.caps.target(device.gpu.chip, vm.caps().xnack);
            GroupMember::new(&device.gpu, target)
        });
        let members = members.collect();
        let observer = debug::observer_for(&gpus, vms[DeviceIndex::FIRST].caps().backend);
        let cards = devices
            .iter()
            .map(|it| (!it.gpu.integrated).then_some(&it.budget));
        let memory = memory.with_cards(cards.collect());
        let group = DeviceGroup::new(members, memory, observer, on_error);
        Ok(Self {
            own_queues: gpus.map(|_| Mutex::default()),
            lanes: Lanes::new(&group),
            max_allocation: (devices.iter().map(|it| it.max_allocation_bytes()).min()).unwrap_or(0),
            group,
        })
    }

    pub fn queue(
        &self,
        device: DeviceIndex,
        is_out_of_order: bool,
        profiles: bool,
    ) -> Result<Queue> {
        Ok(Queue::new(self.lanes.add(device)?, is_out_of_order, profiles).observed())
    }

    /// The memory stays mapped until the commands that may use it have ended, whether or not this
    /// `waits` for them.
    #[inline]
    pub fn free_usm(&self, address: GpuAddress, waits: bool) -> Result<()> {
        // Those commands may be waiting for a thread that waits for this callback.
        let (group, waits) = (&self.group, waits && !callback::is_running());
        let _freeing = group.observer.freeing_usm(&group.memory, address, waits);
        let freed = group.memory.svm.free_if(address, MemoryKind::is_usm);
        let freed = freed.ok_or_else(|| {
            error!(
                CL_INVALID_VALUE,
                "{address:#} is not the start of a USM allocation of this context"
            )
        })?;
        if waits {
            (freed.0.into_iter()).for_each(|it| self.lanes.unfinished.wait_for_users(it));
            group.wait_for_publishing();
        }
        Ok(())
    }

    /// Returns when the transfer is done. No other command may use its target yet.
    pub(super) fn transfer_now(&self, transfer: Transfer) -> Result<()> {
        // A check looks at a pointer into its own memory when that is enqueued.
        let source = transfer.source().and_then(|it| it.operand.cpu_address());
        let may_skip_queue = !source.is_some_and(arena::contains);
        if may_skip_queue && transfer.cpu_reaches_all() && transfer.run_on_cpu() {
            return Ok(());
        }
        // Nothing of the GPU's can be under way on the target, unless its slab is moving.
        if may_skip_queue
            && transfer.size() <= LARGEST_UNPINNED
            && self.lanes.migrator.is_none()
            && transfer
                .source()
                .is_some_and(|from| matches!(from.operand, Operand::Host(_)))
            && let Some(direct) = transfer.through_aperture()
            && direct.run_on_cpu()
        {
            self.group.memory.vms()[DeviceIndex::FIRST].flush_aperture();
            return Ok(());
        }
        let nearest = self.lanes.migrator.as_ref().zip(transfer.memory().last());
        let device = nearest.and_then(|(it, at)| it.nearest_gpu(at.allocation().block()));
        let device = device.unwrap_or(DeviceIndex::FIRST);
        let mut slot = self.own_queues[device].lock();
        let queue = match &mut *slot {
            Some(queue) => queue,
            empty => empty.insert(Queue::new(self.lanes.add(device)?, false, false)),
        };
        let op = Arc::new(Op::Transfer(transfer));
        queue.enqueue(
            CL_COMMAND_WRITE_BUFFER,
            op,
            Vec::new(),
            Order::default(),
            EventUse::None,
        )?;
        queue.finish()
    }
}
