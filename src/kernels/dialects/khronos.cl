/* Other makers: cl_khr_subgroup_shuffle. */
#define SUB_GROUP_ATTRIBUTE
#define shuffle_xor(x, mask) sub_group_shuffle_xor(x, (uint)(mask))
