from tensorpod._errors import FileFormatError, SchemaMismatchError, ValidationError

__all__ = ["FileFormatError", "SchemaMismatchError", "ValidationError"]
