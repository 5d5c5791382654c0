//! The part of the kernel's `amdgpu_drm.h` that the driver uses.
//!
//! Where the kernel has a union of request and reply, the struct here is the request, and
//! [`reply`] reads what the kernel wrote over it.

use zerocopy::FromBytes;

use crate::hw::amdgpu::ioctl::{Request, SelfContained, constants, requests, structs};

requests! {
    "DRM_IOCTL_AMDGPU_" b'd' + 0x40
    GemCreate = GEM_CREATE, request_code_readwrite, 0x00;
    GemMmap = GEM_MMAP, request_code_readwrite, 0x01;
    Ctx = CTX, request_code_readwrite, 0x02;
    Cs = CS, request_code_readwrite, 0x04;
    Info = INFO, request_code_write, 0x05;
    GemWaitIdle = GEM_WAIT_IDLE, request_code_readwrite, 0x07;
    GemVa = GEM_VA, request_code_write, 0x08;
    WaitCs = WAIT_CS, request_code_readwrite, 0x09;
    GemUserptr = GEM_USERPTR, request_code_readwrite, 0x11;
}

impl SelfContained for GemCreate {}
impl SelfContained for GemMmap {}
impl SelfContained for GemVa {}
impl SelfContained for GemWaitIdle {}
impl SelfContained for Ctx {}
impl SelfContained for WaitCs {}

constants! {
    "AMDGPU_"
    GEM_DOMAIN_GTT: u64 = 2;
    GEM_DOMAIN_VRAM: u64 = 4;
    GEM_CREATE_CPU_ACCESS_REQUIRED: u64 = 1 << 0;
    GEM_CREATE_NO_CPU_ACCESS: u64 = 1 << 1;
    GEM_CREATE_VRAM_CLEARED: u64 = 1 << 3;
    GEM_CREATE_VM_ALWAYS_VALID: u64 = 1 << 6;
    GEM_USERPTR_READONLY: u32 = 1 << 0;
    GEM_USERPTR_VALIDATE: u32 = 1 << 2;
    GEM_USERPTR_REGISTER: u32 = 1 << 3;
    VA_OP_MAP: u32 = 1;
    VA_OP_UNMAP: u32 = 2;
    VM_PAGE_READABLE: u32 = 1 << 1;
    VM_PAGE_WRITEABLE: u32 = 1 << 2;
    VM_PAGE_EXECUTABLE: u32 = 1 << 3;
    VM_MTYPE_UC: u32 = 4 << 5;
    CTX_OP_ALLOC_CTX: u32 = 1;
    CTX_OP_FREE_CTX: u32 = 2;
    CTX_OP_QUERY_STATE2: u32 = 4;
    CTX_QUERY2_FLAGS_RESET: u64 = 1 << 0;
    CTX_QUERY2_FLAGS_VRAMLOST: u64 = 1 << 1;
    HW_IP_COMPUTE: u32 = 1;
    CHUNK_ID_IB: u32 = 1;
    CHUNK_ID_FENCE: u32 = 2;
    CHUNK_ID_BO_HANDLES: u32 = 6;
    IDS_FLAGS_FUSION: u64 = 1;
    IDS_FLAGS_PREEMPTION: u64 = 2;
    INFO_ACCEL_WORKING: u32 = 0x00;
    INFO_HW_IP_INFO: u32 = 0x02;
    INFO_TIMESTAMP: u32 = 0x05;
    INFO_DEV_INFO: u32 = 0x16;
    INFO_MEMORY: u32 = 0x19;
    INFO_VRAM_LOST_COUNTER: u32 = 0x1f;
    INFO_GPUVM_FAULT: u32 = 0x23;
}

// These are later than the header that the others are tested against.
pub const CTX_QUERY2_FLAGS_RESET_IN_PROGRESS: u64 = 1 << 5;
pub const IDS_FLAGS_MODE_MASK: u64 = 3 << 8;
pub const IDS_FLAGS_MODE_VF: u64 = 1 << 8;

structs! {
    struct GemCreate = "union drm_amdgpu_gem_create" "in." {
        bo_size: u64,
        alignment: u64,
        domains: u64,
        domain_flags: u64,
    }

    struct GemMmap = "union drm_amdgpu_gem_mmap" "in." {
        handle: u32,
        _pad: u32,
    }

    struct GemUserptr = "struct drm_amdgpu_gem_userptr" "" {
        addr: u64,
        size: u64,
        flags: u32,
        handle: u32,
    }

    struct GemVa = "struct drm_amdgpu_gem_va" "" {
        handle: u32,
        _pad: u32,
        operation: u32,
        flags: u32,
        va_address: u64,
        offset_in_bo: u64,
        map_size: u64,
    }

    struct GemWaitIdle = "union drm_amdgpu_gem_wait_idle" "in." {
        handle: u32,
        flags: u32,
        timeout: u64,
    }

    struct Ctx = "union drm_amdgpu_ctx" "in." {
        op: u32,
        flags: u32,
        ctx_id: u32,
        priority: i32,
    }

    struct Cs = "union drm_amdgpu_cs" "in." {
        ctx_id: u32,
        bo_list_handle: u32,
        num_chunks: u32,
        flags: u32,
        chunks: u64,
    }

    struct Chunk = "struct drm_amdgpu_cs_chunk" "" {
        chunk_id: u32,
        length_dw: u32,
        chunk_data: u64,
    }

    struct ChunkIb = "struct drm_amdgpu_cs_chunk_ib" "" {
        _pad: u32,
        flags: u32,
        va_start: u64,
        ib_bytes: u32,
        ip_type: u32,
        ip_instance: u32,
        ring: u32,
    }

    struct ChunkFence = "struct drm_amdgpu_cs_chunk_fence" "" {
        handle: u32,
        offset: u32,
    }

    struct BoList = "struct drm_amdgpu_bo_list_in" "" {
        operation: u32,
        list_handle: u32,
        bo_number: u32,
        bo_info_size: u32,
        bo_info_ptr: u64,
    }

    struct BoListEntry = "struct drm_amdgpu_bo_list_entry" "" {
        bo_handle: u32,
        bo_priority: u32,
    }

    struct WaitCs = "union drm_amdgpu_wait_cs" "in." {
        handle: u64,
        timeout: u64,
        ip_type: u32,
        ip_instance: u32,
        ring: u32,
        ctx_id: u32,
    }

    struct Info = "struct drm_amdgpu_info" "" {
        return_pointer: u64,
        return_size: u32,
        query: u32,
        read_mmr_reg: [u32; 4],
    }

    struct HwIpInfo = "struct drm_amdgpu_info_hw_ip" "" {
        _version_and_capabilities: [u64; 2],
        ib_start_alignment: u32,
        ib_size_alignment: u32,
        available_rings: u32,
        ip_discovery_version: u32,
    }

    struct HeapInfo = "struct drm_amdgpu_heap_info" "" {
        total_heap_size: u64,
        usable_heap_size: u64,
        heap_usage: u64,
        max_allocation: u64,
    }

    struct MemoryInfo = "struct drm_amdgpu_memory_info" "" {
        vram: HeapInfo,
        cpu_accessible_vram: HeapInfo,
        gtt: HeapInfo,
    }

    struct DeviceInfo = "struct drm_amdgpu_info_device" "" {
        device_id: u32,
        _chip_revisions: [u32; 2],
        pci_rev: u32,
        family: u32,
        num_shader_engines: u32,
        num_shader_arrays_per_engine: u32,
        gpu_counter_freq: u32,
        max_engine_clock: u64,
        max_memory_clock: u64,
        cu_active_number: u32,
        cu_ao_mask: u32,
        cu_bitmap: [u32; 16],
        _render_back_ends: [u32; 4],
        ids_flags: u64,
        virtual_address_offset: u64,
        virtual_address_max: u64,
        _page_sizes_and_vram_type: [u32; 5],
        vram_bit_width: u32,
        _graphics: [u32; 17],
        num_tcc_blocks: u32,
        _more_graphics: [u32; 20],
        high_va_offset: u64,
        high_va_max: u64,
        _clocks_and_small_caches: [u32; 13],
        gl2c_cache_size: u32,
        _later_fields: [u64; 4],
    }

    struct GpuvmFault = "struct drm_amdgpu_info_gpuvm_fault" "" {
        addr: u64,
        status: u32,
        vmhub: u32,
    }
}

/// Reads the `out` member of a request's union: its first field, which is all the driver needs.
pub fn reply<Reply: FromBytes, R: Request>(request: &R) -> Reply {
    let read = Reply::read_from_prefix(request.as_bytes());
    read.expect("a union is as large as its members").0
}
