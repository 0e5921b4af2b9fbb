"""Export from torch to ONNX, and quantization."""
