/* Checks the structure of a 64-bit little-endian LMDB file. */
#include "formats/caffe/data/database.h"

#include <string.h>

/* Byte offsets within a page, a metadata page and a node. */
enum { PAGE_FLAGS = 10, PAGE_LOWER = 12, PAGE_HEADER = 16 };
enum {
    META_MAGIC = 16,
    META_PAGE_SIZE = 40,
    META_FLAGS = 92,
    META_ROOT = 128,
    META_LAST_PAGE = 136,
    META_SERIAL = 144
};
enum { META_BYTES = 152, NODE_FLAGS = 4, NODE_KEY_BYTES = 6, NODE_HEADER = 8 };
enum { BRANCH_PAGE = 1, LEAF_PAGE = 2, VALUE_OVERFLOWS = 1, SORTED_DUPLICATES = 4, MAX_DEPTH = 24 };

typedef struct Walk {
    Caffe *caffe;
    MappedFile file;
    uint64_t page_size, pages, visited;
    int leaf_depth;
    int64_t values;
} Walk;

static uint64_t number_at(const unsigned char *data, size_t bytes) {
    uint64_t number = 0;
    memcpy(&number, data, bytes);
    return number;
}

static void require_intact(const Walk *walk, bool condition, uint64_t page) {
    CAFFE_REQUIRE(walk->caffe, condition, "the database is damaged at page %llu", (unsigned long long)page);
}

static void require_present(const Walk *walk, uint64_t page, uint64_t bytes) {
    CAFFE_REQUIRE(walk->caffe, page < walk->pages && bytes <= (walk->pages - page) * walk->page_size,
                  "the database is cut short or damaged: it lacks page %llu", (unsigned long long)page);
}

/* `room` is what is left of the page after the node's key. */
static void check_value(Walk *walk, uint64_t page, const unsigned char *node, uint64_t room) {
    uint64_t bytes = number_at(node, 4), flags = number_at(node + NODE_FLAGS, 2);
    CAFFE_REQUIRE(walk->caffe, flags <= VALUE_OVERFLOWS, "the database holds named databases, which Caffe's don't");
    require_intact(walk, room >= (flags ? sizeof(uint64_t) : bytes), page);
    if (flags)
        require_present(walk, number_at(node + NODE_HEADER + number_at(node + NODE_KEY_BYTES, 2), 8),
                        PAGE_HEADER + bytes);
    walk->values++;
}

static void check_page(Walk *walk, uint64_t number, int depth) {
    require_present(walk, number, walk->page_size);
    const unsigned char *page = walk->file.data + number * walk->page_size;
    uint64_t flags = number_at(page + PAGE_FLAGS, 2), lower = number_at(page + PAGE_LOWER, 2);
    uint64_t least_nodes = flags == BRANCH_PAGE ? 2 : 1;
    if (flags == LEAF_PAGE && !walk->leaf_depth)
        walk->leaf_depth = depth;
    bool is_in_place = flags == LEAF_PAGE ? depth == walk->leaf_depth : flags == BRANCH_PAGE && depth < MAX_DEPTH;
    require_intact(walk, is_in_place && ++walk->visited <= walk->pages && number_at(page, 8) == number, number);
    require_intact(walk, lower >= PAGE_HEADER + 2 * least_nodes && lower <= walk->page_size, number);
    for (uint64_t at = PAGE_HEADER; at + 2 <= lower; at += 2) {
        uint64_t offset = number_at(page + at, 2);
        require_intact(walk, offset % 2 == 0 && offset + NODE_HEADER <= walk->page_size, number);
        uint64_t key_end = offset + NODE_HEADER + number_at(page + offset + NODE_KEY_BYTES, 2);
        require_intact(walk, key_end <= walk->page_size, number);
        if (flags == BRANCH_PAGE)
            check_page(walk, number_at(page + offset, 6), depth + 1);
        else
            check_value(walk, number, page + offset, walk->page_size - key_end);
    }
}

int64_t database_check(Caffe *caffe, MappedFile file) {
    CAFFE_REQUIRE(caffe, file.size >= META_BYTES && number_at(file.data + META_MAGIC, 4) == 0xbeefc0de,
                  "this is not an LMDB database from a 64-bit system");
    Walk walk = {caffe, file, .page_size = number_at(file.data + META_PAGE_SIZE, 4)};
    uint64_t size = walk.page_size;
    require_intact(&walk, size >= 512 && size <= 65536 && (size & (size - 1)) == 0, 0);
    walk.pages = file.size / size;
    require_present(&walk, 1, size);
    const unsigned char *second = file.data + size;
    require_intact(&walk, number_at(second + META_PAGE_SIZE, 4) == size, 1);
    /* liblmdb finds the newer of the two by the parity of its serial number. */
    uint64_t serials[] = {number_at(file.data + META_SERIAL, 8), number_at(second + META_SERIAL, 8)};
    const unsigned char *meta = serials[serials[1] > serials[0]] % 2 ? second : file.data;
    require_intact(&walk, !(number_at(meta + META_FLAGS, 2) & SORTED_DUPLICATES), 0);
    CAFFE_REQUIRE(caffe, number_at(meta + META_ROOT, 8) != UINT64_MAX, "the database is empty");
    check_page(&walk, number_at(meta + META_ROOT, 8), 1);
    require_intact(&walk, number_at(meta + META_LAST_PAGE, 8) / 2 <= walk.pages + 1024, 0);
    return walk.values;
}
