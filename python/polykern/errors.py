"""Every exception that polykern raises."""


class Error(Exception):
    """The root of polykern's exceptions."""


class ArgumentError(Error, TypeError, ValueError):
    """A call's arguments do not fit the op."""


class NoCodeError(Error):
    """No packaged code runs on the device."""


class LoadError(Error):
    """A library cannot be read, opened or started."""


class DriverError(Error):
    """A GPU driver is missing, or refused a request."""


class OpError(Error):
    """An op's own code failed."""


class TargetError(Error, ValueError):
    """A target's name, or its row in the table, is not valid."""


class ToolchainError(Error):
    """A compiler is missing, or cannot be installed."""


class BuildError(Error):
    """Compiling, sealing, linking or packaging failed."""
