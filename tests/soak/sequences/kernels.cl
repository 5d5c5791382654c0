// Each changes every stride-th byte of `to` in a way that shows a lost, repeated or reordered launch.

#define STIR(to, from, addend) (to)[i] = (to)[i] * 3 + (from)[i] + (addend)

kernel void direct(global uchar *to, ulong to_offset, global const uchar *from, ulong from_offset,
                   uint stride, uint salt)
{
    size_t i = get_global_id(0) * stride;
    STIR(to + to_offset, from + from_offset, salt);
}

// The driver cannot tell that these numbers are addresses.
kernel void indirect(ulong to, ulong to_offset, ulong from, ulong from_offset, uint stride, uint salt)
{
    size_t i = get_global_id(0) * stride;
    STIR((global uchar *)(to + to_offset), (global const uchar *)(from + from_offset), salt);
}

kernel void with_scratch(global uchar *to, ulong to_offset, global const uchar *from,
                         ulong from_offset, uint stride, uint salt)
{
    size_t i = get_global_id(0) * stride;
    volatile uint spilled[400];
    spilled[(i + salt) % 400] = salt;
    STIR(to + to_offset, from + from_offset, spilled[(i + salt) % 400]);
}
