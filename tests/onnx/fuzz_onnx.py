"""Writes seeds for fuzz_onnx.c into the folder given: ONNX's small test models, with short inputs as initialisers."""

import sys
from pathlib import Path

import onnx

for path in Path("/usr/share/libonnx-testdata/data").glob("*/*/model.onnx"):
    model = onnx.load(path)
    for index, port in enumerate(model.graph.input):
        data = path.parent / f"test_data_set_0/input_{index}.pb"
        if index > 0 and port.type.HasField("tensor_type") and data.exists() and data.stat().st_size < 300:
            model.graph.initializer.append(onnx.load_tensor(data))
            model.graph.initializer[-1].name = port.name
    if model.ByteSize() < 3000:
        onnx.save(model, Path(sys.argv[1]) / path.parent.name)
