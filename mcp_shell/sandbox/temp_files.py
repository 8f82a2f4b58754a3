"""Creation, measurement and cleanup of the temp directory, the only one a call can write to."""

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

MIN_FILE_BYTES = 4096  # So that many empty files also reach the limit.


def get_persistent_temp_directory(launcher_directory: str) -> str:
    """Return the `$TMPDIR` under `launcher_directory` that all calls of a session share."""
    return os.path.join(launcher_directory, "scratch")


def get_shared_memory_directory(directory: str) -> str:
    """Return the substitute for /dev/shm that belongs to `directory` and shares its quota."""
    return f"{directory}.shm"


def get_tmp_directory(directory: str) -> str:
    """Return the /tmp of the namespace tier that belongs to `directory` and shares its quota."""
    return f"{directory}.tmp"


def list_writable_directories(directory: str) -> list[str]:
    """Return the temp directory `directory`, and its substitutes for /dev/shm and /tmp."""
    return [directory, get_shared_memory_directory(directory), get_tmp_directory(directory)]


def reserve_tmp_names(directory: str, names: Iterable[str]) -> None:
    """Record `names` as mount points in the /tmp of `directory`. Deleting one would unmount it."""
    for name in names:
        os.makedirs(f"{directory}.reserved/{name}", exist_ok=True)


def list_reserved_tmp_names(directory: str) -> list[str]:
    try:
        return os.listdir(f"{directory}.reserved")
    except FileNotFoundError:
        return []


def ensure_directory(directory: str) -> None:
    """Create `directory` and its substitute directories, or restore their permissions."""
    for path in list_writable_directories(directory):
        with suppress(FileExistsError):
            os.mkdir(path)
        _clear_file_flags(path)
        os.chmod(path, stat.S_IRWXU)


def get_usable_inode(directory: str) -> int | None:
    """Return the inode of `directory`, to which an idle shell's access rights are bound.

    Return None if the directory is missing or inaccessible, and must be recreated.
    """
    with suppress(OSError):
        if stat.S_IMODE((status := os.stat(directory)).st_mode) & stat.S_IRWXU == stat.S_IRWXU:
            return status.st_ino
    return None


def is_same_directory(directory: str, directory_fd: int) -> bool:
    """Return True if the path `directory` still refers to the open directory `directory_fd`.

    Once the directory is deleted, any process may reuse its path.
    """
    try:
        return os.path.samestat(os.lstat(directory), os.fstat(directory_fd))
    except OSError:
        return False


class DiskQuotaMonitor:
    """The enforcer of a temp directory's size limit.

    A directory that is already over the limit may keep its size or shrink; otherwise no call could
    clean it up. `list_directories` returns the directories that count toward a directory's size.
    """

    def __init__(
        self, list_directories: Callable[[str], Iterable[str]] = list_writable_directories
    ) -> None:
        self._list_directories = list_directories
        self._baseline_bytes = 0
        self._baseline_free_bytes: int | None = None

    def is_full(self, limit: int) -> bool:
        return self._baseline_bytes >= limit

    def is_over_limit(self, directory: str, limit: int, unlinked_bytes: int) -> bool:
        threshold = max(limit, self._baseline_bytes + 1)
        size = self._estimate_size(directory, threshold - unlinked_bytes)
        self._baseline_bytes = min(self._baseline_bytes, size)
        return size + unlinked_bytes >= threshold

    def reset_baseline(self, directory: str) -> int:
        """Record and return the size of `directory` after a call was stopped at the limit."""
        self._baseline_bytes = self._estimate_size(directory, sys.maxsize)
        return self._baseline_bytes

    def _estimate_size(self, directory: str, max_bytes: int) -> int:
        """Return the size of `directory`, stopping early at `max_bytes`.

        Test suites create directories that cannot be listed. Their size is estimated from the
        decrease in free disk space.
        """
        size, is_complete = measure_size(self._list_directories(directory), max_bytes)
        disk = os.statvfs(directory)
        free_bytes = disk.f_bfree * disk.f_frsize
        if is_complete or self._baseline_free_bytes is None:
            self._baseline_free_bytes = None if is_complete else free_bytes
            return size
        return size + max(self._baseline_free_bytes - free_bytes, 0)


def measure_size(directories: Iterable[str], max_bytes: int) -> tuple[int, bool]:
    """Return the size of `directories`, up to `max_bytes`, and whether all could be listed."""
    pending, total, is_complete = list(directories), 0, True
    seen_inodes = set()
    while pending and total < max_bytes:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        blocks = 0 if status.st_ino in seen_inodes else status.st_blocks
                        total += max(blocks * 512, MIN_FILE_BYTES)
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)
                        elif status.st_nlink > 1:
                            seen_inodes.add(status.st_ino)
        except FileNotFoundError, NotADirectoryError:
            continue
        except OSError:
            is_complete = False
    return total, is_complete


def move_contents(source: str, target: str) -> None:
    """Move the files of the temp directory `source`, and those of its /tmp, to `target`."""
    ensure_directory(target)
    reserved_names = {*list_reserved_tmp_names(source), *list_reserved_tmp_names(target)}
    for old_parent, new_parent, kept_names in (
        (source, target, set()),
        (get_tmp_directory(source), get_tmp_directory(target), reserved_names),
    ):
        for name in set(os.listdir(old_parent)) - kept_names:
            with suppress(OSError):
                os.rename(os.path.join(old_parent, name), os.path.join(new_parent, name))


def reset_directory(directory: str) -> None:
    ensure_directory(directory)
    delete_contents(directory)
    delete_contents(get_shared_memory_directory(directory))
    delete_contents(get_tmp_directory(directory), list_reserved_tmp_names(directory))


def delete_contents(directory: str, kept_names: Collection[str] = ()) -> None:
    """Delete the contents of `directory`, except `kept_names`. No call may still be using it.

    `shutil.rmtree` fails on directories without permissions and on deep nesting, and a command can
    create both. The contents of each subdirectory are therefore moved to the top level until none
    remain.
    """
    while entries := [entry for entry in os.scandir(directory) if entry.name not in kept_names]:
        for entry in entries:
            _clear_file_flags(entry.path)
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
                continue
            os.chmod(entry.path, 0o700)
            for child in list(os.scandir(entry.path)):
                _clear_file_flags(child.path)
                if child.is_dir(follow_symlinks=False):
                    os.chmod(child.path, 0o700)
                    os.rename(child.path, os.path.join(directory, os.urandom(8).hex()))
                else:
                    os.unlink(child.path)
            os.rmdir(entry.path)


def _clear_file_flags(path: str) -> None:
    if sys.platform == "darwin":  # On macOS, a file's owner can make it immutable.
        os.lchflags(path, 0)


def remove_directory(directory: str) -> None:
    with suppress(OSError):
        delete_contents(directory)
        os.rmdir(directory)
