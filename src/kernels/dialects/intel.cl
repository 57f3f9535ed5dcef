/* Intel: its sub-group extensions. The size is fixed, as it settles how many registers a work-item has. */
#define SUB_GROUP_ATTRIBUTE __attribute__((intel_reqd_sub_group_size(SUB_GROUP)))
#define SYNC_SUB_GROUP() sub_group_barrier(CLK_LOCAL_MEM_FENCE)
#define shuffle_xor(x, mask) intel_sub_group_shuffle_xor(x, (uint)(mask))

/* A fragment of `words` from a block. Its units of `bytes` are dealt out to the lanes in turn. */
#define LOAD_BLOCK(r, block, words, bytes, lane)                                                                       \
    if (bytes == 2)                                                                                                    \
        vstore4(as_uint4(intel_sub_group_block_read_us8((local const ushort *)(block))), 0, r);                        \
    else if (words == 4)                                                                                               \
        vstore4(intel_sub_group_block_read4((local const uint *)(block)), 0, r);                                       \
    else                                                                                                               \
        vstore8(intel_sub_group_block_read8((local const uint *)(block)), 0, r)
