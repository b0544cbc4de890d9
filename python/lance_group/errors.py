"""The exceptions. Each message names the object, the cause and, where there is one, the remedy."""


class LanceGroupError(Exception):
    """The base of every exception of this package."""


class NotFoundError(LanceGroupError, LookupError):
    """A group, version, entry, column or option that does not exist."""


class AlreadyExistsError(LanceGroupError):
    """A name or a place that is taken."""


class InvalidError(LanceGroupError, ValueError):
    """An argument, a change or an input that does not make sense as it stands."""


class ConflictError(InvalidError):
    """Another writer came first. Nothing was committed, and the call may succeed if made again."""


class BrokenPinError(InvalidError):
    """A pinned version was cleaned up, deleted or replaced."""


class LimitError(LanceGroupError):
    """Input past a documented limit."""


class StorageError(LanceGroupError, OSError):
    """A failure of the file system, an object store or Lance."""
