#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define SVM memory_order_seq_cst, memory_scope_all_svm_devices

kernel void ids(global uint *out) {
  size_t x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
  out[(z * get_global_size(1) + y) * get_global_size(0) + x] +=
      get_local_id(0) | get_local_id(1) << 4 | get_local_id(2) << 8 |
      get_group_id(0) << 12 | get_group_id(1) << 16 | get_group_id(2) << 20;
}

kernel void collatz(global uint *values) {
  ulong n = values[get_global_id(0)];
  uint steps = 0;
  for (; n > 1; steps++)
    n = n & 1 ? 3 * n + 1 : n / 2;
  values[get_global_id(0)] = steps;
}

kernel void reduce(global const uint *in, global uint *sums) {
  local uint partial[256];
  uint i = get_local_id(0);
  partial[i] = in[get_global_id(0)];
  for (uint width = 128; width; width /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < width)
      partial[i] += partial[i + width];
  }
  if (i == 0)
    sums[get_group_id(0)] = partial[0];
}

kernel void sort_private(global ushort *rows) {
  ushort row[50];
  global ushort *mine = rows + 50 * get_global_id(0);
  for (int i = 0; i < 50; i++) {
    int at = i;
    for (; at > 0 && row[at - 1] > mine[i]; at--)
      row[at] = row[at - 1];
    row[at] = mine[i];
  }
  for (int i = 0; i < 50; i++)
    mine[i] = row[i];
}

__attribute__((noinline)) uint2 advance(uint2 pair) { return (uint2)(pair.y, pair.x + pair.y); }

__attribute__((noinline)) uint fibonacci(uint n) {
  uint2 pair = (uint2)(0, 1);
  while (n--)
    pair = advance(pair);
  return pair.x;
}

__attribute__((noinline)) void triple(ulong *anywhere) { *anywhere *= 3; }

kernel void calls(global ulong *values) {
  local ulong shared[96];
  size_t i = get_global_id(0);
  ulong own = values[i];
  shared[get_local_id(0)] = own;
  ulong *where = i % 3 == 0 ? (ulong *)&own
               : i % 3 == 1 ? (ulong *)&shared[get_local_id(0)] : (ulong *)&values[i];
  triple(where);
  values[i] = *where + fibonacci(i % 11);
}

kernel void index_vector(global uint16 *vectors, global const uint *indices) {
  uint16 v = vectors[get_global_id(0)];
  uint uniform = indices[0] & 15, own = indices[get_global_id(0)] & 15;
  v[uniform] = v[own] + v[15 - uniform];
  vectors[get_global_id(0)] = v;
}

kernel void unaligned(global const uchar *in, global uchar *out) {
  vstore16(vload16(0, in + 17 * get_global_id(0)).sfedcba9876543210, 0, out + 17 * get_global_id(0));
}

#define MIX(T, p, v)                                                                      \
  atom_add(p, v), atom_sub(p + 1, v), atom_min(p + 2, v), atom_max(p + 3, v),             \
  atom_xor(p + 4, v), atom_or(p + 5, v & (T)0xf0f0), atom_and(p + 6, v | (T)0xf0f0)

kernel void atomics(global const long *in, global int *narrow, global long *wide, global uint *tickets) {
  local int narrow_local[7];
  local long wide_local[7];
  uint i = get_local_id(0);
  if (i < 7)
    narrow_local[i] = wide_local[i] = i == 6 ? -1 : 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  long v = in[get_global_id(0)];
  MIX(int, narrow, (int)v), MIX(long, wide, v);
  MIX(int, narrow_local, (int)v), MIX(long, wide_local, v);
  tickets[2 + atomic_inc(tickets)]++;
  for (uint seen = 0, old; (old = atomic_cmpxchg(tickets + 1, seen, seen + 3)) != seen;)
    seen = old;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (i < 7 && get_group_id(0) == 0)
    narrow[7 + i] = narrow_local[i], wide[7 + i] = wide_local[i];
}

kernel void answer_host(global atomic_uint *mailbox) {
  for (uint round = 1; round <= 20; round++) {
    while (atomic_load_explicit(mailbox, SVM) != round)
      ;
    atomic_store_explicit(mailbox + 1, round * round, SVM);
  }
}

// Each wave of the grid waits for all the others.
kernel void rendezvous(global atomic_uint *arrived) {
  atomic_fetch_add_explicit(arrived, 1, SVM);
  while (atomic_load_explicit(arrived, SVM) != get_global_size(0))
    ;
}
