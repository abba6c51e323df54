"""Putting one file in another's place in a single step, where the system can do that with nothing lost."""

import os
import sys

if sys.platform == "linux":
    import errno
    import shutil

    _CURRENT_FOLDER = -100
    _RENAME_EXCHANGE = 2

    def copy_attributes(original: str, copy: str) -> bool:
        """Copy a file's owner, group, mode and extended attributes, ACLs among them. Tell whether all were taken."""
        try:
            status, extended = os.stat(original), _extended_attributes(original)
            os.chown(copy, status.st_uid, status.st_gid)
            for name, value in extended.items():
                os.setxattr(copy, name, value)
            shutil.copymode(original, copy)
            return _attributes(copy) == _attributes(original)
        except OSError:
            return False

    def _attributes(path: str) -> object:
        status = os.stat(path)
        return status.st_uid, status.st_gid, status.st_mode, _extended_attributes(path)

    def _extended_attributes(path: str) -> dict[str, bytes]:
        try:
            return {name: os.getxattr(path, name) for name in os.listxattr(path)}
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            return {}

    def exchange(one: str, other: str) -> bool:
        """Swap two files. Return False where that cannot be done, as on NFS or for a file mounted in a container."""
        try:
            import ctypes

            rename = ctypes.CDLL(None).renameat2
        except (ImportError, OSError, AttributeError):
            return False
        return not rename(_CURRENT_FOLDER, os.fsencode(one), _CURRENT_FOLDER, os.fsencode(other), _RENAME_EXCHANGE)

else:
    # Python cannot copy the ACLs and extended attributes of macOS or Windows.

    def copy_attributes(original: str, copy: str) -> bool:
        return False

    def exchange(one: str, other: str) -> bool:
        return False
