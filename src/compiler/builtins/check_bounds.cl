// Keeps each access within its object.

static INLINE global struct entry *entry_of(ulong object) {
    return (global struct entry *)(object & ~7ul);
}

static INLINE bool holds(global struct entry *entry, ulong address, ulong size) {
    ulong offset = address - entry->start;
    return offset <= entry->size && size <= entry->size - offset;
}

// The launches of a kernel share its set's entries, and run side by side.
static INLINE void touch(global struct entry *entry) {
    if (!RELAXED(load, uint, &entry->is_touched)) RELAXED(store, uint, &entry->is_touched, 1);
}

static INLINE global struct entry *search(struct table table, ulong address, ulong size) {
    if (!table.count) return 0;
    global struct entry *last = table.entries;
    for (uint left = table.count; left > 1; left -= left / 2)
        if (last[left / 2].start <= address) last += left / 2;
    return holds(last, address, size) ? last : 0;
}

// Sub-buffers overlap, so of the arguments that hold the bytes it takes the one that allows most.
static INLINE global struct entry *declared(ulong address, ulong size) {
    global struct entry *best = 0;
    ulong best_rank = 0;
    for (global struct entry *it = &LAUNCH->image; it < LAUNCH->entries + FIXED->entry_count; it++) {
        ulong rank = it->size | (ulong)(it->flags & IS_WRITABLE) << 63;
        if (!(it->flags & IS_UNLISTED) && holds(it, address, size) && rank > best_rank)
            best = it, best_rank = rank;
    }
    _Pragma("nounroll") for (uint set = 0; set < 6 && !best; set++)
        best = search(FIXED->sets[set], address, size);
    return best;
}

static INLINE bool is_system(ulong address, ulong size) {
    return FIXED->system.size && holds(&LAUNCH->system, address, size) &&
           !search(FIXED->reserved, address, 1);
}

// The offset and the object of a global pointer that came from memory or from an integer.
PURE ulong2 __rescl_check_look_up(ulong address) {
    global struct entry *entry = declared(address, 0);
    if (!entry && is_system(address, 0)) entry = &LAUNCH->system;
    if (!entry) return (ulong2)(address, 0);
    global struct entry *pool = search(FIXED->pools, address, 1);
    if (pool) {
        touch(entry);
        // A pointer to a pool's start is not only one to its first slot.
        entry = (address == pool->start ? 0 : search(FIXED->slots, address, 1)) ?: pool;
    }
    return (ulong2)(address - entry->start, (ulong)entry | IS_LOOKED_UP);
}

INLINE ulong2 __rescl_check_find_global(global char *pointer) {
    return __rescl_check_look_up((ulong)pointer);
}

INLINE ulong2 __rescl_check_find_local(local char *pointer) {
    return (ulong2)((uint)pointer, (ulong)FIXED->local_bytes << 32 | IS_LOCAL);
}

// Nothing is known of it, so it stands in the middle of the largest object.
INLINE ulong2 __rescl_check_find_private(private char *pointer) {
    return (ulong2)(1ul << 31, 0xfffffffful << 32 | IS_PRIVATE);
}

INLINE ulong2 __rescl_check_find_generic(char *pointer) {
    if (__builtin_amdgcn_is_private(pointer)) return __rescl_check_find_private(0);
    if (__builtin_amdgcn_is_shared(pointer)) return __rescl_check_find_local((local char *)pointer);
    return __rescl_check_look_up((ulong)pointer);
}

// For the kernel's pointer argument of that index.
INLINE ulong2 __rescl_check_global_argument(global char *pointer, uint index) {
    ulong object = (ulong)&LAUNCH->entries[index] & ~7ul;
    return (ulong2)((ulong)pointer - FIXED->entries[index].start, object);
}

INLINE ulong2 __rescl_check_local_argument(uint index, uint variable) {
    return (ulong2)(0, FIXED->entries[index].size << 32 | variable);
}

// The bytes of an entry that need no closer look. As far as the optimiser knows this does nothing
// else, so it is called once for a loop, and never for a pointer that the kernel does not follow.
PURE ulong __rescl_check_open(ulong object, uint writes) {
    if (!object || object & VARIABLE_KIND) return 0;
    global struct entry *entry = entry_of(object);
    touch(entry);
    return entry->flags & IS_POOL || (writes && !(entry->flags & IS_WRITABLE)) ? 0 : entry->size;
}

INLINE bool __rescl_check_fits(ulong offset, ulong object, ulong size, uint writes) {
    ulong limit = object & VARIABLE_KIND ? object >> 32 : __rescl_check_open(object, writes);
    return offset < __builtin_elementwise_sub_sat(limit, size - 1);
}

// The same for local and private memory, whose addresses have 32 bits.
INLINE bool __rescl_check_fits_variable(ulong offset, ulong object, ulong size) {
    return (uint)offset < (uint)__builtin_elementwise_sub_sat(object >> 32, size - 1);
}

// What is wrong with an access through a pointer that is to no variable, if anything.
static INLINE enum mistake judge(ulong offset, ulong object, ulong size, bool writes) {
    global struct entry *origin = entry_of(object);
    ulong address = origin ? origin->start + offset : offset;
    bool is_inside = origin && holds(origin, address, size);
    global struct entry *found = is_inside ? origin : declared(address, size);
    if (!found) return !origin && is_system(address, size) ? 0 : OUTSIDE;
    if (writes && !(found->flags & IS_WRITABLE)) return READ_ONLY;
    touch(found);
    if (search(FIXED->pools, address, 1)) {
        global struct entry *slot = search(FIXED->slots, address, size);
        if (!slot) return IN_NO_SLOT;
        // The pointer may be one to the end of the slot before its own.
        if (object & IS_LOOKED_UP && slot->start + slot->size == origin->start) return 0;
    }
    return origin && !is_inside ? IN_OTHER_MEMORY : 0;
}

// Looks closely at an access that may be wrong, and gives whether to make it. If `length` is not
// zero, `index` is a subscript beyond an array of that length.
NOT_INLINE bool __rescl_check_examine(ulong offset, ulong object, ulong size, uint site, long index,
                                      uint length) {
    if (!size || object == SKIPPED_OBJECT) return !size;
    ulong limit = object >> 32;
    enum mistake mistake = !(object & VARIABLE_KIND) ? judge(offset, object, size, site & WRITES)
                           : offset > limit || size > limit - offset ? OUTSIDE
                                                                     : 0;
    if (!mistake && !length) return true;
    uint earlier = report(mistake ?: SUBSCRIPT, site, offset, object, size, index, length);
    bool is_skipped = mistake != IN_OTHER_MEMORY && mistake != IN_NO_SLOT;
    // A loop may be waiting for what a skipped read gives to change.
    if (is_skipped && site & READS && earlier > FIXED->most_skipped_reads) {
        RELAXED(store, uint, &LAUNCH->was_stopped, 1);
        __builtin_amdgcn_endpgm();
    }
    return !is_skipped;
}

// Any read may be made from here.
INLINE ulong __rescl_check_harmless_address(void) {
    return HIDDEN->check_record;
}

INLINE void __rescl_check_return(private struct state *state, ulong offset, ulong object) {
    state->returned_offset = offset;
    state->returned_object = object;
}

INLINE ulong2 __rescl_check_returned(private struct state *state) {
    return (ulong2)(state->returned_offset, state->returned_object);
}
