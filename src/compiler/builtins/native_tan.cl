// The native tangent, of the native sine and cosine.

BUILT_IN float native_tan(float x) {
    return native_sin(x) * native_recip(native_cos(x));
}

EACH_VECTOR(BY_ELEMENT, native_tan, float)
