// What checked code knows of its launch, and how it reports a mistake. check_record.rs has the same
// structures and numbers.
//
// Checked code keeps two numbers with each pointer: the object that it was derived from, and its
// offset there. The low bits of an object tell its kind. Memory that the launch declares is an
// entry of the driver's tables, and the object is that entry's address. A variable of the program
// has its size in the upper half, and its number in the rest.

// Such a function calls no other, so that a checked kernel needs no stack.
#define NOT_INLINE __attribute__((noinline))
// The optimiser may move, merge or drop its calls. ir/checks/runtime.rs lists these.
#define PURE __attribute__((noinline, const))

enum { IS_PRIVATE = 1, IS_LOCAL = 2, IS_PROGRAMS = 3, VARIABLE_KIND = 3 };
// The entry was found by the pointer's value.
enum { IS_LOOKED_UP = 4 };
// A variable of no size, for a pointer that a skipped read gave. Its accesses are no new mistakes.
#define SKIPPED_OBJECT 0xfffffff1ul

// What an access does. A site is these bits, and above them the number of its place in the source.
enum { READS = 1, WRITES = 2, IS_ATOMIC = 4, SWAPS = 8, COPIES = 16, PLACE_SHIFT = 9 };

enum mistake {
    OUTSIDE = 1, READ_ONLY, IN_OTHER_MEMORY, IN_NO_SLOT, SUBSCRIPT, BARRIER, UNWRITTEN,
    RACE_WITH_READ, RACE_WITH_WRITE, PIXEL, MISTAKE_SHIFT = 5,
};

// An entry that is unlisted serves only the argument that it was made for.
enum { IS_WRITABLE = 1, IS_POOL = 2, IS_UNLISTED = 4 };

struct entry {
    ulong start, size;
    // Added to four times an address, it gives that word's cell. Zero if there are no cells.
    ulong cells;
    uint flags, is_touched;
};

// In the order of their addresses.
struct table {
    global struct entry *entries;
    ulong count;
};

struct report {
    ulong offset, object, size, details[2], group;
    uint item, order;
};

struct tally {
    uint key, count;
};

// What a work-group has done that may order its accesses with those of others.
struct synchronisation {
    // The latest global and local epoch in which it released, plus one.
    uint released[2];
    uint deeds, padding;
};
enum deed { MAY_HAVE_ACQUIRED = 1, READ_ATOMICALLY = 2, HAD_SUB_GROUP_BARRIER = 4 };

struct launch {
    uint reports_made, reports_lost, was_stopped, most_skipped_reads;
    uint report_count, entry_count, local_bytes, barrier_words;
    global struct tally *tallies;
    global struct report *reports;
    struct table sets[6], pools, slots, reserved;
    uint tag, local_groups;
    ulong local_cells;
    global struct synchronisation *synchronisation;
    ulong wave_size;
    struct entry system, image;
    // One for each pointer argument, and then any other memory that the arguments declare.
    struct entry entries[];
};
_Static_assert(sizeof(struct launch) == 288, "");

// What a work-item keeps for the checks.
struct state {
    ulong returned_offset, returned_object;
    ulong local_cells;
    uint barrier_word, barrier_mask, barrier_sums[2], group_items;
    uint stamps[2], item, local_bytes;
};
_Static_assert(sizeof(struct state) == 64, "");

// For the fields that no kernel writes.
#define FIXED ((constant struct launch *)HIDDEN->check_record)
#define LAUNCH ((global struct launch *)HIDDEN->check_record)

#define RELAXED(operation, type, pointer, ...) \
    __opencl_atomic_##operation((volatile global atomic_##type *)(pointer), ##__VA_ARGS__, \
                                memory_order_relaxed, memory_scope_device)
#define LESSER __builtin_elementwise_min

static INLINE ulong group_number(void) {
    return (get_group_id(2) * get_num_groups(1) + get_group_id(1)) * get_num_groups(0) +
           get_group_id(0);
}

static INLINE uint item_number(void) {
    uint row = item_in_group(2) * FIELD(group_size, 1, 1) + item_in_group(1);
    return row * FIELD(group_size, 0, 1) + item_in_group(0);
}

// Counts a mistake, and gives how often it had been made. The first work-item to make it says more.
static INLINE uint report(enum mistake mistake, uint site, ulong offset, ulong object, ulong size,
                          ulong first, ulong second) {
    uint key = site | mistake << MISTAKE_SHIFT, count = FIXED->report_count;
    for (uint probe = 0; probe < count; probe++) {
        uint index = ((key * 0x9e3779b1 >> 16) + probe) & (count - 1);
        global struct tally *tally = &FIXED->tallies[index];
        uint held = RELAXED(load, uint, &tally->key);
        if (!held && RELAXED(compare_exchange_strong, uint, &tally->key, &held, key,
                             memory_order_relaxed)) {
            uint order = RELAXED(fetch_add, uint, &LAUNCH->reports_made, 1);
            FIXED->reports[index] = (struct report){
                offset, object, size, {first, second}, group_number(), item_number(), order};
            held = key;
        }
        if (held == key) return RELAXED(fetch_add, uint, &tally->count, 1);
    }
    RELAXED(store, uint, &LAUNCH->reports_lost, 1);
    return 0;
}
