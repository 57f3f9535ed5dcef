/* Nothing but arithmetic, to measure a device's ceiling: ROUNDS times 16 independent operations. */
kernel void run(global float *out) {
#ifdef MMA
    float c[16][4] = {{0}};
    uint a = get_global_id(0);
    for (int round = 0; round < ROUNDS; round++)
        _Pragma("unroll") for (int i = 0; i < 16; i++)
            asm volatile(MMA " {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
                         : "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
                         : "r"(a));
    float sum = 0.0f;
    _Pragma("unroll") for (int i = 0; i < 16; i++)
        sum += c[i][0] + c[i][1] + c[i][2] + c[i][3];
    out[get_global_id(0)] = sum;
#else
    VECTOR c[16], sum = 0.0f, factor = 1.0f / (get_global_id(0) + 2), term = factor + 1.0f;
    _Pragma("unroll") for (int i = 0; i < 16; i++)
        c[i] = i;
    _Pragma("unroll 4") for (int round = 0; round < ROUNDS; round++)
        _Pragma("unroll") for (int i = 0; i < 16; i++)
            c[i] = c[i] * factor + term;
    _Pragma("unroll") for (int i = 0; i < 16; i++)
        sum += c[i];
    ((global VECTOR *)out)[get_global_id(0)] = sum;
#endif
}
