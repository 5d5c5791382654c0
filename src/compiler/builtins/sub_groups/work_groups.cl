// The products and the bitwise and logical operations of a work-group, which the device libraries
// lack. Each wave puts its total in local memory, and combines those that count for it.

// It has a slot for each wave. The program defines it: see ir/sub_groups.rs.
__attribute__((const)) local ulong *__rescl_program_wave_totals(void);

static INLINE void meet_other_waves(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// `own` is what the work-item's wave adds to the totals of the first `count` waves.
#define OF_WAVES(name, own, count, type, wide, identity, operation) \
    REDUCE(name##_total, type, wide, identity, operation) \
    BUILT_IN type name(type value) { \
        local type *totals = (local type *)__rescl_program_wave_totals(); \
        type total = name##_total(value), last = own; \
        if (own_lane() == 0) totals[get_sub_group_id()] = total; \
        meet_other_waves(); \
        wide a = identity, b; \
        for (uint wave = 0; wave < count; wave++) b = totals[wave], a = operation; \
        meet_other_waves(); \
        b = last; \
        return operation; \
    }

#define WORK_GROUP_REDUCE(name, type, wide, identity, operation) \
    OF_WAVES(name, identity, get_num_sub_groups(), type, wide, identity, operation)
#define WORK_GROUP_SCAN(scan, name, ...) \
    scan(name##_own, __VA_ARGS__) OF_WAVES(name, name##_own(value), get_sub_group_id(), __VA_ARGS__)
#define WORK_GROUP_SCAN_INCLUSIVE(...) WORK_GROUP_SCAN(SCAN_INCLUSIVE, __VA_ARGS__)
#define WORK_GROUP_SCAN_EXCLUSIVE(...) WORK_GROUP_SCAN(SCAN_EXCLUSIVE, __VA_ARGS__)
