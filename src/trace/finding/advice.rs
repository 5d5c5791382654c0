//! What to do about a finding, and how far to trust it.

use super::{Kind, MemoryKind, Report, Subject};

impl Report {
    pub fn fix(&self) -> String {
        let only = self.only_subject();
        let usm = self.allocations.first().and_then(|it| it.kind.usm_word());
        let is_buffer = |subject: &Subject<_>| !subject.kind.is_svm();
        let advice = match self.kind {
            Kind::UndeclaredAccess => {
                let which = only.map_or("it".into(), |subject| format!("{:#x}", subject.address));
                if let Some(kind) = usm.map(str::to_uppercase) {
                    return format!(
                        "set CL_KERNEL_EXEC_INFO_INDIRECT_{kind}_ACCESS_INTEL, or add {which} to \
                         CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, with clSetKernelExecInfo"
                    );
                }
                let set = match self.allocations.first().is_some_and(is_buffer) {
                    true => "DEVICE_PTRS_EXT",
                    false => "SVM_PTRS",
                };
                return format!(
                    "add {which} to CL_KERNEL_EXEC_INFO_{set} with clSetKernelExecInfo"
                );
            }
            Kind::InvalidFree if self.frees_slot() => {
                "give rescl_slot_freed the pointer that rescl_slot_allocated was given"
            }
            Kind::InvalidFree if let Some((subject, kind)) = only.zip(usm) => {
                return format!(
                    "free {:#x}, which cl{kind}MemAllocINTEL returned",
                    subject.address
                );
            }
            Kind::InvalidFree if self.frees_usm() && only.is_some() => "free SVM with clSVMFree",
            Kind::InvalidFree if self.frees_usm() => "free only the USM of this context",
            Kind::InvalidFree if let Some(subject) = only => {
                return format!("free {:#x}, which clSVMAlloc returned", subject.address);
            }
            Kind::UseAfterFree => "free it after its last use, or replace the pointer to it",
            Kind::FreeInUse if usm.is_some() => {
                "wait for the command first, or free with clMemBlockingFreeINTEL"
            }
            Kind::FreeInUse => "wait for the command first, or free with clEnqueueSVMFree",
            Kind::InvalidFree => "free only what clSVMAlloc returned for this context",
            Kind::DoubleFree => "free it once",
            Kind::Overrun if self.pixel.is_some() => {
                "check the coordinates and the work size against the size of the image"
            }
            Kind::Overrun if self.by_host => "check the index and the size of the allocation",
            Kind::Overrun
                if self.subscript.is_some() || only.is_some_and(|it| !it.kind.has_addresses()) =>
            {
                "check the index against the length of the array"
            }
            Kind::Overrun => "check the index, the work size and the size of the allocation",
            Kind::StaleEntry => "call clSetKernelExecInfo again after freeing a member of the set",
            Kind::UnknownEntry => "list only pointers into allocations of the kernel's context",
            Kind::SystemPointer => {
                "use clSVMAlloc, or where the device has system SVM leave \
                 CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM true"
            }
            Kind::LaunchWhileMapped => "unmap it before the launch",
            Kind::ReadOnlyWrite if self.by_host => "map it with CL_MAP_WRITE",
            Kind::ReadOnlyWrite => "make the memory writable, or write elsewhere",
            Kind::WildAccess if !self.allocations.is_empty() => {
                "keep the host memory mapped until the buffer is released"
            }
            Kind::WildAccess => "look for an uninitialised pointer, a host pointer or a wild index",
            Kind::NullAccess => "look for an argument or a pointer field that was never set",
            Kind::UnmappedAccess if self.is_in(MemoryKind::DeviceUsm) => {
                "copy it with clEnqueueMemcpyINTEL, or allocate host or shared USM"
            }
            Kind::UnmappedAccess if only.is_some_and(is_buffer) => {
                "access it only between clEnqueueMapBuffer and clEnqueueUnmapMemObject"
            }
            Kind::UnmappedAccess => {
                "access it only between clEnqueueSVMMap and clEnqueueSVMUnmap, or allocate it with \
                 CL_MEM_SVM_FINE_GRAIN_BUFFER"
            }
            Kind::DataRace if self.is_in(MemoryKind::Local) => {
                "put a barrier between the two accesses, or make both atomic"
            }
            Kind::DataRace => {
                "make both accesses atomic, or part them: within a group by a barrier with that \
                 memory's fence flag, and across groups by a new launch"
            }
            Kind::DivergentBarrier => {
                "move the barrier out of the branch or loop in which the work-items differ"
            }
            Kind::UnwrittenRead => "give the memory a value before it is read",
            Kind::UnorderedCommands => {
                "put the earlier command's event in the later one's wait list, or wait for it first"
            }
            Kind::Leak if self.allocations.iter().any(|it| it.kind.is_usm()) => {
                "free USM with clMemFreeINTEL, SVM with clSVMFree, and buffers with clReleaseMemObject"
            }
            Kind::Leak => "free SVM with clSVMFree, and buffers with clReleaseMemObject",
            Kind::IdleResidency if usm.is_some() => {
                "leave what the kernel does not need out of its arguments and its exec-info set; \
                 indirect access costs nothing in a context of one GPU, or with RESCL_BACKEND=kfd"
            }
            Kind::IdleResidency => {
                "leave what the kernel does not need out of its arguments and its exec-info set"
            }
        };
        advice.into()
    }

    /// The limits of the mechanism that made the finding.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.launches.len() > 1 && self.is_of_an_access() {
            caveats.push("any of these launches may have done it".into());
        }
        if self.allocations.len() > 1 && self.page_only {
            caveats.push("the page does not tell these allocations apart".into());
        }
        if self.changed_bytes.is_some() && self.by_host {
            caveats.push(
                "the bytes share a page with a map, and were found changed afterwards".into(),
            );
        } else if self.changed_bytes.is_some() {
            caveats.push(
                "the bytes were found changed afterwards; the host could write them too".into(),
            );
        }
        if self.skipped {
            caveats.push("the access was skipped, so later results may differ".into());
        }
        if let Some(pointers) = self.pointers.as_ref().filter(|p| p.chain.is_empty()) {
            caveats.push(match pointers.complete {
                true => "no chain of stored pointers leads there from an argument".into(),
                false => "a search of part of the memory found no chain of pointers to it".into(),
            });
        }
        caveats
    }
}
