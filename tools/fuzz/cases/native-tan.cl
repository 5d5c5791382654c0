// native_tan(1) is about 1.557.
// input: 0x3f800000
// expect: 155
kernel void k(global ulong *data) {
    data += get_local_id(0);
    data[0] = 100 * native_tan(as_float((uint)data[0]));
}
