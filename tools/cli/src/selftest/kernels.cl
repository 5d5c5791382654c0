// Each turns word i into 3 * word + i, by a route that needs one more part of the GPU.

kernel void plain(global uint *words)
{
    uint i = get_global_id(0);
    words[i] = 3 * words[i] + i;
}

// A work-item does the sum of one in another wave.
kernel void with_lds(global uint *words)
{
    local uint shared[GROUP];
    uint i = get_global_id(0), own = get_local_id(0), other = GROUP - 1 - own;
    shared[own] = words[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    shared[other] = 3 * shared[other] + (i - own + other);
    barrier(CLK_LOCAL_MEM_FENCE);
    words[i] = shared[own];
}

kernel void with_scratch(global uint *words)
{
    volatile uint multiples[100];
    uint i = get_global_id(0), word = words[i];
    for (uint factor = 0; factor < 100; factor++)
        multiples[(factor + i) % 100] = factor * word;
    words[i] = multiples[(3 + i) % 100] + i;
}

kernel void through_pointer(global uint *global *link)
{
    uint i = get_global_id(0);
    (*link)[i] = 3 * (*link)[i] + i;
}

kernel void count(global atomic_uint *counter)
{
    for (uint round = 0; round < ROUNDS; round++)
        atomic_fetch_add_explicit(counter, 1, memory_order_relaxed, memory_scope_all_svm_devices);
}
