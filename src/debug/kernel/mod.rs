//! The host's side of the checks that run inside kernels.
//!
//! Each launch of checked code gets a `record`, which tells the kernel what it may touch and takes
//! its reports. The memory of its sets is in `tables`, that of indirect access in `usm`, and that of
//! the program's own allocators in `pools`. When the launch has ended, `findings` puts the reports into words, and the `advisor`
//! notes what went untouched.

mod advisor;
mod cells;
mod findings;
mod members;
mod pieces;
mod pools;
mod record;
mod tables;
mod usm;

pub use advisor::idle_memory_notes;

use std::cell::LazyCell;
use std::sync::Arc;

use nix::errno::Errno;

use self::findings::{Explain, findings_of};
use self::record::{DeviceRecords, IsFreed, Record};
use super::notes::{OnDrop, scope_of};
use super::output::SINK;
use crate::command::Dispatch;
use crate::error::{Result, ensure, error};
use crate::hw::{Gpu, GpuAddress};
use crate::mm::{Allocation, DeviceIndex, MemoryManager, PerDevice};
use crate::os;
use crate::os::process_memory::lowest_mapped_address;
use crate::os::sync::Mutex;
use crate::sched::{Annotation, Launch, PoolMark};
use crate::trace::Stack;

pub struct KernelChecks {
    devices: Arc<PerDevice<Mutex<DeviceRecords>>>,
    pools: Mutex<pools::Pools>,
}

impl KernelChecks {
    pub fn new(gpus: &PerDevice<&'static Gpu>) -> Self {
        let devices = gpus
            .indices()
            .map(|device| DeviceRecords::new(device, gpus[device]));
        Self {
            devices: Arc::new(devices.map(Mutex::new).collect()),
            pools: Mutex::default(),
        }
    }

    pub fn prepare(
        &self,
        memory: &MemoryManager,
        device: DeviceIndex,
        dispatch: &mut Dispatch,
        is_freed: IsFreed<'_>,
    ) -> Result<()> {
        (self.devices[device].lock()).give_record(memory, dispatch, &self.pools.lock(), is_freed)
    }

    pub fn submitting(
        &self,
        memory: &MemoryManager,
        device: DeviceIndex,
        launches: &[Launch<'_>],
    ) -> os::Result<()> {
        let (mut device, lowest) = (
            self.devices[device].lock(),
            LazyCell::new(lowest_mapped_address),
        );
        for record in launches.iter().filter_map(|it| Record::of(it.dispatch)) {
            device.start(record, || *lowest as u64);
        }
        for (launch, scope) in launches.iter().filter_map(|&it| Some((it, scope_of(it)?))) {
            let (request, errno) = ("making the check's table of USM", Errno::ENOMEM);
            (device.give_usm_tables(memory, launch.dispatch, scope))
                .map_err(|_| os::Error { request, errno })?;
        }
        Ok(())
    }

    pub fn allocated(&self, allocation: &Arc<Allocation>) {
        (self.devices.iter()).for_each(|device| device.lock().usm.add(allocation));
    }

    /// Launches with indirect access find the allocation until the result is dropped.
    pub fn withdrawal_of(&self, allocation: &Arc<Allocation>) -> Annotation {
        let (devices, address) = (self.devices.clone(), allocation.address().0);
        let allocation = Arc::downgrade(allocation);
        Box::new(OnDrop(move || {
            (devices.iter()).for_each(|device| device.lock().usm.withdraw(address, &allocation));
        }))
    }

    /// For a launch whose submission has ended.
    pub fn ended(
        &self,
        memory: &MemoryManager,
        launch: Launch<'_>,
        call: &Stack,
        explain: Explain<'_>,
    ) {
        let Some(record) = Record::of(launch.dispatch) else {
            return;
        };
        advisor::note(launch, record, call, memory);
        if record.end() {
            let findings = findings_of(memory, launch, record, call, &self.pools.lock(), explain);
            findings.into_iter().for_each(|it| drop(SINK.report(it)));
        }
    }

    pub fn mark(
        &self,
        memory: &MemoryManager,
        mark: PoolMark,
        start: u64,
        size: u64,
    ) -> Result<()> {
        let (bytes, call) = (start..start.saturating_add(size), Stack::capture());
        ensure!(size > 0, CL_INVALID_VALUE, "the size is zero");
        let mut pools = self.pools.lock();
        match mark {
            PoolMark::Created => {
                let found = memory.svm.containing(GpuAddress(start)).map(|it| it.0);
                let allocation =
                    (found.filter(|it| bytes.end <= it.addresses().end)).ok_or_else(|| {
                        error!(
                            CL_INVALID_VALUE,
                            "the pool is not within one SVM allocation"
                        )
                    })?;
                pools.create(&allocation, bytes);
            }
            PoolMark::Destroyed => pools.forget(bytes),
            PoolMark::SlotAllocated => pools.allocate(bytes, call)?,
            PoolMark::SlotFreed => drop(pools.free(start, call).map(|it| SINK.report(it))),
        }
        Ok(())
    }

    pub fn forget(&self, allocation: &Allocation) {
        self.pools.lock().forget(allocation.addresses());
        (self.devices.iter()).for_each(|device| device.lock().forget(allocation));
    }
}
