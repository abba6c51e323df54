from torchready.model.encoding import decode, encode

__all__ = ["decode", "encode"]
