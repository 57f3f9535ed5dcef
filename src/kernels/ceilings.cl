/* Nothing but arithmetic, to measure a device's ceiling: ROUNDS times 16 independent instructions. */
SUB_GROUP_ATTRIBUTE kernel void run(global VECTOR *out) {
#ifdef D_ELEMENTS
    A_TYPE a = get_global_id(0);
    B_TYPE b = get_global_id(0);
#else
    VECTOR a = 1.0f / (get_global_id(0) + 2), b = a + 1.0f;
#endif
    VECTOR c[16], sum = 0.0f;
    UNROLL for (int i = 0; i < 16; i++)
        c[i] = i;
    _Pragma("unroll 4") for (int round = 0; round < ROUNDS; round++)
        UNROLL for (int i = 0; i < 16; i++) {
#ifdef D_ELEMENTS
            INSTRUCTION(a, b, c[i]);
#else
            c[i] = c[i] * a + b;
#endif
        }
    UNROLL for (int i = 0; i < 16; i++)
        sum += c[i];
    out[get_global_id(0)] = sum;
}
