"""Exceptions and warnings. Their messages are those of the command line."""


class Error(Exception):
    """The base of this package's exceptions."""


class InputError(Error, ValueError):
    """The input is wrong or past a limit."""


class JobFailed(Error):
    """The simulated job failed: retries used up, a deadlock or a partition."""


class InternalError(Error):
    """A bug in fabricsim. The interpreter and all scenarios are still sound."""


class SimulationWarning(UserWarning):
    """A reason to doubt the settings or a result. The result's `warnings` has it too."""
