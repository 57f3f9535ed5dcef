/* What the dialects spell, in plain OpenCL C, to test the code around them on any device. A sub-group's barrier is the
 * work-group's, which all its sub-groups reach alike. */
#define SUB_GROUP_ATTRIBUTE
#define SYNC_SUB_GROUP() barrier(CLK_LOCAL_MEM_FENCE)
#define ADDRESS(pointer) 0

FUNCTION uint exchange_xor(local uint *words, uint x, uint mask) {
    uint item = get_local_id(0);
    words[item] = x;
    SYNC_SUB_GROUP();
    x = words[item - item % SUB_GROUP + (item ^ mask) % SUB_GROUP];
    SYNC_SUB_GROUP();
    return x;
}
#define shuffle_xor(x, mask) exchange_xor(exchange, x, mask)

#define KEEP_WHOLE(x, kind)
#define START_COPY(memory, offset, source, bytes, taken)                                                               \
    for (int byte = 0; byte < bytes; byte += 2)                                                                        \
    *(local ushort *)(memory + offset + byte) = byte < taken ? ((global const ushort *)source)[byte / 2] : 0
#define COMMIT_COPIES()
#define AWAIT_COPIES(left)

/* Lanes 8q to 8q + 7 name the lines of matrix q. Lane l gets word l % 4 of line l / 4, or of the transposed matrix's. */
#define HALF_AT(memory, offset) ((uint) * (local const ushort *)((memory) + (offset)))
#define LOAD_MATRICES(r, memory, OFFSET_OF, lane, transposes)                                                               \
    ROLLED for (int q = 0; q < 4; q++)                                                                                 \
        (r)[q] = transposes ? HALF_AT(memory, OFFSET_OF(8 * q + lane % 4 * 2) + lane / 4 * 2) |                             \
                             HALF_AT(memory, OFFSET_OF(8 * q + lane % 4 * 2 + 1) + lane / 4 * 2) << 16                 \
                       : *(local const uint *)((memory) + OFFSET_OF(8 * q + lane / 4) + lane % 4 * 4)

#define LOAD_BLOCK(r, block, words, bytes, lane)                                                                       \
    ROLLED for (int word = 0; word < words; word++)                                                                    \
        (r)[word] = bytes == 4 ? ((local const uint *)(block))[word * SUB_GROUP + lane]                                \
                               : HALF_AT(block, (2 * word * SUB_GROUP + lane) * 2) |                                   \
                                     HALF_AT(block, ((2 * word + 1) * SUB_GROUP + lane) * 2) << 16

#define FENCE_WARP_GROUP_READS()
#define BEGIN_WARP_GROUP()
#define COMMIT_WARP_GROUP()
#define AWAIT_WARP_GROUP(left)
#define PIN(x)
#define PIN_WORD(x)
#define LIMIT_REGISTERS(count)
#define same_for_sub_group(x) (x)
#define AWAIT_BARRIER(number, items) barrier(CLK_LOCAL_MEM_FENCE)

/* Few work-groups run at once here, so most end up working alone. */
#define PATIENCE 16
#define release(flag, value) *(volatile global long *)(flag) = (value)
#define acquire(flag) (ulong)(*(volatile global long *)(flag))
#define read_from_others(source) *(volatile global const uint4 *)(source)
