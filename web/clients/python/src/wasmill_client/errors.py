"""The ways in which a call fails. None of them holds a token. A local file fails with `OSError`, as ever."""

from .models import FailureInfo, JobInfo, Reason


class WasmillError(Exception):
    """The base of them all."""


class SettingError(WasmillError):
    """The address or the token is missing, or makes no sense."""


class UnreachableError(WasmillError):
    """The grid gave no whole answer, for as long as it was tried."""


class UntrustedError(WasmillError):
    """The grid's certificate is not from an authority that is trusted. The token was not sent."""


class GarbledError(WasmillError):
    """Something answered, but not as a grid does. A redirect is never followed, and ends so."""


class BundleError(WasmillError):
    """A script could not be packed with its modules and packages."""


class JobFailedError(WasmillError):
    """A job has ended without an output. The message says why, with the job's own traceback."""

    def __init__(self, job: JobInfo) -> None:
        super().__init__(job)
        self.job = job
        self.failure: FailureInfo | None = job.get("failure")
        """The function, place, stack and log, if the job's own code or data was at fault."""

    def __str__(self) -> str:
        stack = self.failure["stack"] if self.failure else []
        return "\n    ".join([f"job {self.job['id']}: {self.job.get('error') or 'it was killed'}", *stack])


class JobKilledError(JobFailedError):
    """It was stopped."""


class RefusedError(WasmillError):
    """The grid has refused a request, or failed at it. Each reason has a subclass."""

    reason: Reason

    def __init__(self, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.retry_after = retry_after
        """In how many seconds the same request will be within its limit, if that is known."""


class InvalidError(RefusedError):
    """The request makes no sense."""

    reason = "invalid"


class UnauthenticatedError(RefusedError):
    """The token is not valid, or no longer."""

    reason = "unauthenticated"


class ForbiddenError(RefusedError):
    """The user, or this token, may not do that."""

    reason = "forbidden"


class NotFoundError(RefusedError):
    """What was named does not exist."""

    reason = "not_found"


class ExistsError(RefusedError):
    """What would be made exists already."""

    reason = "exists"


class ConflictError(RefusedError):
    """The request does not fit how things stand, as when a file is replaced while it is read."""

    reason = "conflict"


class TooLargeError(RefusedError):
    """The request is past a fixed limit."""

    reason = "too_large"


class BadRangeError(RefusedError):
    """The range lies outside the file."""

    reason = "bad_range"


class QuotaError(RefusedError):
    """A folder's quota has no room."""

    reason = "quota"


class BudgetError(RefusedError):
    """A budget of fuel is spent."""

    reason = "budget"


class TooManyError(RefusedError):
    """The user has made too many such requests, lately or at once."""

    reason = "too_many"


class FullError(RefusedError):
    """The nodes have no room."""

    reason = "full"


class DamagedError(RefusedError):
    """No replica of some of the data is intact."""

    reason = "damaged"


class UnavailableError(RefusedError):
    """A node or the database is away, and did not come back in time."""

    reason = "unavailable"


class InternalError(RefusedError):
    """A fault of the grid's own."""

    reason = "internal"
