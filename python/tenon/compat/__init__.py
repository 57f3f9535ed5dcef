"""The interfaces of older libraries: `from tenon.compat import PyDeepCL`."""
