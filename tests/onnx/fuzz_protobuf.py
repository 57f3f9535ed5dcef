"""Writes seeds for fuzz_protobuf.c into the folder given."""

import sys
from pathlib import Path

SEEDS = {
    "text": b"i: -0x1f s: ['a\\n\\101\\u00e9' \"b\"] m < d: 1e-3f b: true > # c\nf: [inf, .5]; e: B, o { x: 1 } r {}",
    "wire": b"\x08\x96\x01\x12\x02hi\x1a\x02\x40\x01\x22\x03\x03\x8e\x02\x2a\x04\x00\x00\x80\x3f\x7b\x08\x01\x7c",
}
for name, seed in SEEDS.items():
    (Path(sys.argv[1]) / name).write_bytes(seed)
