"""Pretrained encoders: download, truncation and export to ONNX. Each architecture is one module."""
