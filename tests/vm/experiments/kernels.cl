#define ALL memory_scope_all_svm_devices
#define WORDS_IN_A_PAGE 1024

/* Counts in the word that each entry points to, and reports the count. */
kernel void follow(global const ulong *table, global uint *counts) {
    counts[get_global_id(0)] = ++*(global uint *)table[get_global_id(0)];
}

kernel void count_in_pages(global uint *data) { data[get_global_id(0) * WORDS_IN_A_PAGE] += 1; }

/* Counts in the first word before it waits for the host, and in each page afterwards. */
kernel void wait_and_count(global atomic_uint *signals, global uint *data, uint pages) {
    data[0] += 1;
    atomic_store_explicit(&signals[0], 1, memory_order_release, ALL);
    while (!atomic_load_explicit(&signals[1], memory_order_acquire, ALL)) {}
    for (uint page = 1; page < pages; page++)
        data[page * WORDS_IN_A_PAGE] += 1;
}

/* Takes a time that is proportional to `turns`, and counts in its group's word. */
kernel void toil(global uint *counts, uint turns) {
    uint state = get_global_id(0) + 1;
    for (uint turn = 0; turn < turns; turn++)
        state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    if (get_local_id(0) == 0)
        counts[get_group_id(0)] += state != 0;
}
