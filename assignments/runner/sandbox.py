"""Confines a submission: Landlock chooses its files, and seccomp its system calls.

Neither needs a privilege or a namespace, which Ubuntu and Docker withhold. Only Landlock's first
version is relied on, so the promises are the same on every kernel that has it.
"""

import contextlib
import ctypes
import errno
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psutil

import assignments
from assignments.runner.processes import adopt_orphans, descendants

ALTERNATIVES = (
    "Grade in containers (see docs/assignments.md), or, if you trust every submission with all "
    "that your account can do, add --no-sandbox (with make, ARGS=--no-sandbox)"
)
#: What Python needs in order to start. No other variable of the instructor's is passed on.
VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "OMP_NUM_THREADS")
#: Programs, shared libraries, and what libraries look up about the machine.
SYSTEM = """
    /bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/local/lib /usr/share/fonts
    /usr/share/zoneinfo /etc/fonts /etc/ld.so.cache /etc/localtime /etc/mime.types /dev/urandom
    /dev/zero /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu /sys/fs/cgroup/cpu.max
    /sys/fs/cgroup/cpu/cpu.cfs_period_us /sys/fs/cgroup/cpu/cpu.cfs_quota_us
""".split()
#: The calls that touch only the process itself, what it has open, or what Landlock guards.
#: `socket` is not among them, so there is no network of any kind, and no way to a local server.
HARMLESS_CALLS = """
    read write readv writev pread64 pwrite64 preadv pwritev lseek close close_range dup dup2 dup3
    pipe pipe2 sendfile copy_file_range ftruncate fallocate fsync fdatasync fadvise64 flock
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink
    readlinkat getdents getdents64 getcwd chdir fchdir umask creat mkdir mkdirat rmdir unlink
    unlinkat rename renameat renameat2 link linkat symlink symlinkat mknod mknodat
    brk mmap munmap mremap mprotect madvise msync mincore membarrier mbind
    get_mempolicy set_mempolicy
    fork vfork execve exit exit_group wait4 waitid setsid setpgid getpid getppid gettid
    getpgid getpgrp getsid getuid geteuid getgid getegid getresuid getresgid getgroups
    arch_prctl prctl set_tid_address set_robust_list rseq futex restart_syscall
    kill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend
    rt_sigtimedwait sigaltstack pause alarm getitimer setitimer
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    getsockname getpeername getsockopt setsockopt sendto recvfrom sendmsg recvmsg shutdown
    time times gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep
    uname sysinfo getrandom getcpu getrusage getrlimit setrlimit getpriority sched_yield
    sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_max
    sched_get_priority_min
""".split()


def require() -> None:
    """Refuse to go on where there can be no sandbox."""
    try:
        if sys.platform != "linux":
            raise OSError("it needs Linux")
        import landlock
        import pyseccomp

        ctypes.set_errno(0)  # the binding would take an earlier call's error for its own
        landlock.landlock_abi_version()
        if pyseccomp.get_api() < 5:
            raise OSError("it needs seccomp, and libseccomp 2.5 or later")
    except (OSError, ImportError, RuntimeError) as error:
        cause = getattr(error, "reason", None) or error
        raise ValueError(
            f"there is no sandbox for students' code here ({cause}). {ALTERNATIVES}"
        ) from error


def environment() -> dict[str, str]:
    """Return the variables to start with. Removed any later, the others would stay in memory."""
    kept = {name: os.environ[name] for name in VARIABLES if name in os.environ}
    programs = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    return {**kept, "PATH": programs, "USER": "student", "PYTHONUSERBASE": site.getuserbase()}


def readable() -> list[Path]:
    """Return what a submission may read. Of this repository, that is only `gaugelib`."""
    python = [
        Path(prefix, part)
        for prefix in (sys.prefix, sys.base_prefix)
        for part in ("bin", "lib", "lib64", "pyvenv.cfg")
    ]
    # A folder on the path may as well be the instructor's own work, unless pip installed into it.
    packages = [Path(folder) for folder in sys.path if any(Path(folder).glob("*.dist-info"))]
    shared = map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    libraries = [file for folder in shared for file in folder.glob("*.so*") if file.is_file()]
    gaugelib = Path(assignments.__file__).parent.with_name("gaugelib")
    paths = [*map(Path, [*SYSTEM, sysconfig.get_path("stdlib")]), *python, *packages, *libraries]
    return sorted({path.resolve() for path in [*paths, gaugelib] if os.access(path, os.R_OK)})


def keep_out(private: Iterable[Path]) -> None:
    """Refuse private files that lie among the libraries, since Landlock makes no exceptions."""
    folders = set(readable())
    for path in (path.resolve() for path in private):
        for folder in folders.intersection([path, *path.parents]):
            raise ValueError(
                f"students' code could read {path}, since it needs the libraries in {folder}. "
                "Move it out of that folder"
            )


def enter(own: Path, may_read: list[str], keep_open: int) -> None:
    """Return in a confined child process, with no descriptor above 2 but ``keep_open``.

    Landlock binds one thread, and a new child has no other.
    """
    _fork_under_guard()
    os.setsid()
    os.closerange(3, keep_open)
    os.closerange(keep_open + 1, 2**31 - 1)
    _limit_files(own, may_read)
    _limit_calls()


def _fork_under_guard() -> None:
    """Stay behind to pass the child's signals to its own processes, and to no others."""
    import pyseccomp

    signals = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for call in ("kill", "tgkill"):
        signals.add_rule(pyseccomp.NOTIFY, call)
    signals.load()
    adopt_orphans()
    if child := os.fork():
        threading.Thread(target=_judge_signals, args=[signals], daemon=True).start()
        os.waitpid(child, 0)
        os._exit(0)


def _judge_signals(signals: Any) -> None:
    from pyseccomp import NotificationResponse

    go_ahead = 1  # SECCOMP_USER_NOTIF_FLAG_CONTINUE
    while True:
        with contextlib.suppress(OSError):  # the sender has ended meanwhile
            request = signals.receive_notify()
            # A negative number means that process's group, and 0 the sender's.
            target = abs(ctypes.c_int(request.syscall_args[0]).value)
            if target in [0, *(process.pid for process in descendants(psutil.Process()))]:
                signals.respond_notify(NotificationResponse(0, go_ahead, request.id, 0))
            else:
                signals.respond_notify(NotificationResponse(-errno.ESRCH, 0, request.id, 0))


def _limit_files(own: Path, may_read: list[str]) -> None:
    from landlock import FSAccess, Ruleset

    ctypes.set_errno(0)
    rules = Ruleset()
    # The process may know of itself, and of no other.
    for path in map(Path, [*may_read, "/proc/self"]):
        access = FSAccess.READ_FILE | FSAccess.EXECUTE
        rules.allow(path, rules=access | FSAccess.READ_DIR if path.is_dir() else access)
    rules.allow(os.devnull, rules=FSAccess.all_file())
    rules.allow(own, rules=FSAccess.all() & ~(FSAccess.MAKE_BLOCK | FSAccess.MAKE_CHAR))
    rules.apply()


def _limit_calls() -> None:
    """Any call not named here fails as if the kernel lacked it, which libraries are ready for."""
    assert sys.platform == "linux"
    import fcntl
    import socket
    import termios

    from pyseccomp import ALLOW, EQ, ERRNO, LE, MASKED_EQ, NE, Arch, Arg, SyscallFilter
    from pyseccomp import resolve_syscall as number_of

    calls = SyscallFilter(ERRNO(errno.ENOSYS))

    def rule(action: int, name: str, *conditions: Any) -> None:
        if number_of(Arch.NATIVE, name) >= 0:  # not every processor has every call
            calls.add_rule(action, name, *conditions)

    for name in HARMLESS_CALLS:
        rule(ALLOW, name)
    # Before Linux 6.2, Landlock lets a file be emptied by opening it for reading.
    for name, flags in [("open", 1), ("openat", 2)]:
        rule(ALLOW, name, Arg(flags, MASKED_EQ, os.O_TRUNC | os.O_ACCMODE, os.O_RDONLY))
        for writing in (os.O_WRONLY, os.O_RDWR):
            rule(ALLOW, name, Arg(flags, MASKED_EQ, os.O_ACCMODE, writing))
    namespaces = 0x7E020000  # every CLONE_NEW… flag
    rule(ALLOW, "clone", Arg(0, MASKED_EQ, namespaces, 0))
    # A connected pair of streams can reach nobody else, unlike a pair for datagrams.
    stream = Arg(1, MASKED_EQ, 0xF, socket.SOCK_STREAM)
    rule(ALLOW, "socketpair", Arg(0, EQ, socket.AF_UNIX), stream)
    rule(ERRNO(errno.EACCES), "socket")
    for name in ("prlimit64", "sched_setaffinity"):
        rule(ALLOW, name, Arg(0, EQ, 0))  # of the caller itself
    # Other commands have signals sent, or change a file that is open only for reading.
    rule(ALLOW, "fcntl", Arg(1, LE, fcntl.F_SETLKW))
    rule(ALLOW, "fcntl", Arg(1, EQ, fcntl.F_DUPFD_CLOEXEC))
    for request in ("TCGETS", "TIOCGWINSZ", "FIONREAD", "FIONBIO", "FIOCLEX", "FIONCLEX"):
        rule(ALLOW, "ioctl", Arg(1, EQ, getattr(termios, request)))
    # Landlock guards no file's mode or times. Setting them does nothing, so that copying works,
    # but `touch` must fail, or it would take a missing file to exist.
    for name in ("chmod", "fchmod", "fchmodat"):
        rule(ERRNO(0), name)
    rule(ERRNO(0), "utimensat", Arg(2, NE, 0))
    for name in ("listxattr", "llistxattr", "flistxattr"):
        rule(ERRNO(errno.ENOTSUP), name)
    calls.load()
