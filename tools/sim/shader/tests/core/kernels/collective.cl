#pragma OPENCL EXTENSION cl_khr_subgroups : enable

kernel void collective(global const int *in, global int8 *out) {
  int v = in[get_global_id(0)];
  out[get_global_id(0)] = (int8)(
      sub_group_reduce_add(v), sub_group_scan_inclusive_add(v), sub_group_scan_exclusive_max(v),
      sub_group_broadcast(v, 5), sub_group_any(v % 50 == 0) != 0, work_group_reduce_min(v),
      work_group_scan_inclusive_add(v), (int)sub_group_reduce_add((double)v));
}
