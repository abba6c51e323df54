from torchready.model.encoding import decode as decode_script

__all__ = ["decode_script"]
