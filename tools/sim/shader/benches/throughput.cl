#define EACH(name, T) kernel void name(global T *data) { T x = data[get_global_id(0)];
#define DONE data[get_global_id(0)] = x; }

EACH(float_fma, float) for (int i = 0; i < 256; i++) x = fma(x, x, 0.125f); DONE
EACH(double_fma, double) for (int i = 0; i < 256; i++) x = fma(x, x, 0.125); DONE
EACH(integer_hash, uint) for (int i = 0; i < 64; i++) x = (x ^ x >> 15) * 0x2c1b3c6d + i; DONE
EACH(float_pow, float) x = pow(x + get_global_id(0), 0.3f); DONE
EACH(double_sin, double) x = sin(x + get_global_id(0)); DONE
EACH(increment, uint) x++; DONE

EACH(local_reduce, uint)
  local uint partial[256];
  uint i = get_local_id(0);
  partial[i] = x;
  for (uint width = 128; width; width /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < width)
      partial[i] = x += partial[i + width];
  }
DONE
