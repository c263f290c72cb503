"""Makes the tests independent of the signal state that the suite inherits."""

import signal

_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1)


def give_children_default_signals() -> None:
    """A script's background job ignores SIGINT and SIGQUIT, and `nohup` ignores SIGHUP. Children
    inherit that, and blocked signals too, but not a handler. So the suite catches such signals and
    does nothing. Call this on the main thread, before any other starts."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    for number in _ENDING:
        if number in blocked or signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING)
