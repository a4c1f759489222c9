"""Every call that needs Linux, on the standard library alone. Reading a trace needs none."""

# ruff: noqa: PTH208
import ctypes
import errno
import mmap
import os
import signal
import struct
import sys
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import FileIO  # a traced test may have put a mock in place of `open`

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket

# Given a folder and a name, has another process open that file. Gives -1 if it will not.
Borrow = Callable[[bytes, bytes], int]

# Elsewhere this module is still imported, by programs whose spans do nothing there.
if sys.platform == "linux":
    import fcntl
    import resource

    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.restype = ctypes.c_void_p
    _libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    _libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    _libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    _libc.prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)

_MAP_FAILED = ctypes.c_void_p(-1).value
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_SI_KERNEL = 0x80
_SOL_SOCKET = 1
_SO_PEERCRED = 17
_SO_PEERPIDFD = 77
_PIDFD_GET_INFO = 0xC040FF0B
_PIDFD_INFO_EXIT = 8
_PIDFD_INFO = struct.Struct("Q52xi")  # what is asked for or given, and the wait status


def boot_offset_ns() -> int:
    """How long the machine has slept."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()


# Files.


def map_file(path: str | os.PathLike[str], start: int, size: int, writable: bool) -> memoryview:
    """Map bytes that the file has, for as long as the result or a view of it lives.

    Python's own mappings each hold a descriptor. Those run out, and a program may close them.
    """
    file = os.open(path, os.O_RDWR if writable else os.O_RDONLY)
    try:
        return _view(file, path, start, size, writable)
    finally:
        os.close(file)


def _view(
    file: int, path: str | os.PathLike[str], start: int, size: int, writable: bool
) -> memoryview:
    if os.fstat(file).st_size < start + size:
        raise OSError(errno.ENODATA, "The file is cut short", os.fspath(path))
    address = _map(file, path, start, size, mmap.PROT_READ | mmap.PROT_WRITE * writable)
    mapped = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(mapped, _libc.munmap, address, size).atexit = False
    view = memoryview(mapped).cast("B")
    return view if writable else view.toreadonly()


def _map(file: int, path: str | os.PathLike[str], start: int, size: int, protection: int) -> int:
    address: int = _libc.mmap(None, size, protection, mmap.MAP_SHARED, file, start)
    if address == _MAP_FAILED:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), os.fspath(path))
    return address


def grow_and_map(path: str, start: int, size: int, borrow: Borrow | None = None) -> memoryview:
    """Reserve the disk blocks first: on a full disk, writing to a mapping would mean SIGBUS."""
    with opened(path, borrow) as file:
        os.posix_fallocate(file, start, size)
        return _view(file, path, start, size, writable=True)


@contextmanager
def opened(path: str | os.PathLike[str], borrow: Borrow | None = None) -> Iterator[int]:
    """A descriptor of a private file, which is made if need be."""
    try:
        file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except PermissionError:
        file = borrow(*os.path.split(os.fsencode(path))) if borrow else -1
        if file < 0:
            raise
    try:
        yield file
    finally:
        os.close(file)


@contextmanager
def taking_turns(path: os.PathLike[str]) -> Iterator[None]:
    """One process at a time runs the block. Keep it short, as it holds a descriptor."""
    with opened(path) as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield


class SharedLock:
    """A lock on a file that lasts until `release`, or the end of this process.

    A mapping keeps it in place of a descriptor, which the program might close and then reuse.
    A forked child does not inherit it, and must not release it.
    """

    def __init__(self, path: str | os.PathLike[str], borrow: Borrow | None = None) -> None:
        with opened(path, borrow) as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            self._address = _map(file, path, 0, mmap.PAGESIZE, mmap.PROT_READ)
            _libc.madvise(self._address, mmap.PAGESIZE, mmap.MADV_DONTFORK)

    def release(self) -> None:
        _libc.munmap(self._address, mmap.PAGESIZE)


def is_unlocked(path: os.PathLike[str], wait: bool = False) -> bool:
    """Whether nobody holds a SharedLock on the file, which is made if need be."""
    with opened(path) as file:
        return _can_lock(file, wait)


def may_be_locked(path: os.PathLike[str]) -> bool:
    """Changes nothing. It is true too on a disk that has no locks."""
    try:
        with FileIO(path) as file:
            return not _can_lock(file.fileno(), wait=False)
    except OSError as error:
        return error.errno != errno.ENOENT


def _can_lock(file: int, wait: bool) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB * (not wait))
    except BlockingIOError:
        return False
    fcntl.flock(file, fcntl.LOCK_UN)  # another thread may have forked with the descriptor
    return True


def punch_holes(path: os.PathLike[str], stretches: Sequence[tuple[int, int]]) -> None:
    """Give back the disk space of whole pages. Each stretch is a start and a size."""
    with FileIO(path, "r+") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for start, size in stretches:
            mapped.madvise(mmap.MADV_REMOVE, start, size)


# Other processes. Any of them may end between two of these calls.


def _read_about(pid: int, name: str) -> str:
    """Empty if the process has gone. Raises PermissionError if it is not ours to look into."""
    try:
        with FileIO(f"/proc/{pid}/{name}") as file:
            return os.fsdecode(file.read())
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _status_of(pid: int, field: str) -> str:
    with suppress(PermissionError):
        for line in _read_about(pid, "status").splitlines():
            if line.startswith(f"{field}:"):
                return line.partition(":")[2].strip()
    return ""


def name_of(pid: int) -> str:
    return _status_of(pid, "Name")


def user_of(pid: int) -> int | None:
    """The user whose rights the process has."""
    users = _status_of(pid, "Uid").split()
    return int(users[1]) if users else None


def environment_of(pid: int) -> dict[str, str]:
    """The variables that the process started with."""
    entries = _read_about(pid, "environ").split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def mappings_of(pid: int) -> str:
    """A line for each part of the process's memory, which ends in the file that is mapped there."""
    return _read_about(pid, "maps")


def is_mapping(pid: int, name: str) -> bool:
    """Whether the process lives and maps a path with `name` in it.

    A pid alone could be a zombie's, have passed to a new process, or belong to another namespace.
    """
    try:
        return name in mappings_of(pid)
    except PermissionError:
        pass
    try:
        os.kill(pid, 0)  # root may signal a process that changed its user, even in a container
    except OSError:
        return False
    return True


def _read_about_threads(pid: int, name: str) -> list[str]:
    texts = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            texts.append(_read_about(pid, f"task/{thread}/{name}"))
    return texts


def children_of(pid: int) -> list[int]:
    return [int(child) for text in _read_about_threads(pid, "children") for child in text.split()]


def thread_names_of(pid: int) -> list[str]:
    return [text.strip() for text in _read_about_threads(pid, "comm")]


def own_processes_naming(word: str) -> list[int]:
    """This user's processes that have the word in their command lines."""
    pids = sorted(int(name) for name in os.listdir("/proc") if name.isdecimal())
    return [
        pid for pid in pids if user_of(pid) == os.geteuid() and word in _read_about(pid, "cmdline")
    ]


def with_descendants(pids: Iterable[int]) -> list[int]:
    found = list(pids)
    for pid in found:
        found += children_of(pid)
    return found


def signal_on_input(connection: "socket.socket") -> None:
    """Calls on the socket no longer wait, and SIGIO tells when to try again."""
    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)


def peer_of(connection: "socket.socket") -> tuple[int, int]:
    """The pid and the user of the process that connected."""
    pid, user, _ = struct.unpack("iII", connection.getsockopt(_SOL_SOCKET, _SO_PEERCRED, 12))
    return pid, user


def follow_peer(connection: "socket.socket") -> int | None:
    """A descriptor that turns readable when the peer ends, if this kernel has one to give."""
    try:
        return connection.getsockopt(_SOL_SOCKET, _SO_PEERPIDFD)
    except OSError:
        return None


def exit_code_of(follower: int) -> int | None:
    """Minus the signal, if one ended it. Linux tells from 6.15 on, once the process is reaped."""
    try:
        reply = fcntl.ioctl(follower, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
    except OSError:
        return None
    given, status = _PIDFD_INFO.unpack(reply)
    return os.waitstatus_to_exitcode(status) if given & _PIDFD_INFO_EXIT else None


# Children and signals.


def adopt_orphans() -> None:
    """From now on, a descendant whose parent ends becomes a child of this process."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def spawn(command: Sequence[str], environment: Mapping[str, str], blocked: Collection[int]) -> int:
    """Start a program as a shell would, with the signals in `blocked` blocked."""
    try:
        return os.posix_spawnp(
            command[0],
            list(command),
            environment,
            setsigmask=blocked,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these two
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script with no `#!` line is the shell's to run.
    return spawn(["/bin/sh", "-c", 'exec "$@"', "sh", *command], environment, blocked)


def reap() -> dict[int, int]:
    """For each child that has ended, its exit code or minus its signal."""
    codes = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return codes


@contextmanager
def signals_held(signals: Collection[int]) -> Iterator[set[int]]:
    """Keep these for `next_signal`. Enter before starting threads. Gives the former mask."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, exit statuses are lost
    former = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield set(former)
    finally:
        while next_signal(signals, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, former)


def next_signal(signals: Collection[int], timeout_s: float) -> tuple[int, bool] | None:
    """Its number, and whether the kernel sent it, as it does for a terminal."""
    received = signal.sigtimedwait(signals, timeout_s)
    return (received.si_signo, received.si_code == _SI_KERNEL) if received else None


def pending_signals(pid: int) -> set[int]:
    """Those that have reached a process which blocks them."""
    bits = int(_status_of(pid, "ShdPnd") or "0", 16)
    return {number for number in range(1, signal.NSIG) if bits >> (number - 1) & 1}


def end_by_signal(number: int) -> None:
    """Leaves no core dump. Returns only in a container's first process, which Linux shields."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # a dump that goes to a pipe ignores the limit
    with suppress(OSError, ValueError):  # SIGKILL has no handler to take off
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
