"""What the life cycle needs of a service that rents machines."""

import enum
import importlib
import re
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from expkit.config.execution import HardwareConfig
from expkit.config.machine import Machine
from expkit.errors import ExpkitError, InputError
from expkit.storage.credentials import refresh_may_pass
from expkit.storage.places import is_loopback

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
OURS, EXPIRY, PLACE = "expkit", "expkit-expiry", "expkit-folder"  # two labels and a metadata key
TRIES = 6
CORES = 8  # supposed of a host that does not exist yet
_NO_CAPACITY = ("resource_pool_exhausted", "capacity", "enough resources", "stockout")
_TOO_FAST = ("rate limit", "per minute")  # the latter is a quota too, but one that comes back

T = TypeVar("T")
Body = dict[str, Any]


class State(enum.Enum):
    WAITING = "waiting"
    UP = "running"
    LOST = "lost"  # wholly or in part, but there is something left to delete
    GONE = "gone"


class Refused(ExpkitError):
    """The service has answered, and said no."""


class Unavailable(Refused):
    """This zone cannot give the machine now. Another might."""


class Denied(Refused):
    """Asking again will not help."""


class NotInstalled(Denied, InputError):
    pass


@dataclass(frozen=True)
class Rental:
    """Hosts that are created together and deleted together."""

    name: str
    zone: str
    nodes: int

    @property
    def request_id(self) -> str:
        """The same for every try, so that a lost reply makes no second machine."""
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self.zone}/{self.name}"))


class Terms(NamedTuple):
    labels: dict[str, str]
    metadata: dict[str, str]
    run_seconds: int
    queue_seconds: int


class Found(NamedTuple):
    rental: Rental
    state: State
    labels: dict[str, str]
    place: str | None


class Service:
    """Only the methods that talk to Google import its clients, or need credentials."""

    title: str
    role: str  # that the launcher's user and the hosts' account both need
    may_delete: str  # the permission
    rank_key: str  # of a host's metadata: its number, alone or after a dash
    peers_key = ""  # the same, if there is one that lists the hosts between commas

    def __init__(self, project: str, endpoint: str | None) -> None:
        self.project, self.endpoint = project, endpoint
        self.loopback = is_loopback(endpoint or "")
        self.poll_seconds = 0.25 if self.loopback else 5.0

    def check(self, hardware: HardwareConfig) -> None:
        """Raises InputError for what the service would refuse."""

    def host(self, hardware: HardwareConfig) -> Machine:
        """Enough of one to check a config for. Each `auto` is settled anew on the real one."""
        raise NotImplementedError

    def leave_queue(self) -> None:
        """Raises Unavailable, if a request that still waits is waiting for capacity."""

    def request(self, hardware: HardwareConfig, rental: Rental, terms: Terms) -> Body:
        raise NotImplementedError

    def create_url(self, rental: Rental) -> str:
        raise NotImplementedError

    def delete_urls(self, rental: Rental) -> list[str]:
        raise NotImplementedError

    def create(self, rental: Rental, body: Body) -> None:
        raise NotImplementedError

    def state(self, rental: Rental) -> State:
        """Raises Refused for a request that has failed in the queue."""
        raise NotImplementedError

    def delete(self, rental: Rental) -> bool:
        """Asks for that. True once nothing is left."""
        raise NotImplementedError

    def find(self, zones: list[str]) -> Iterator[Found]:
        """What carries our label, in these zones or in all. Then raises if a zone was silent."""
        raise NotImplementedError

    def address(self, api: str) -> str:
        return (self.endpoint or f"https://{api}.googleapis.com").rstrip("/")

    def credentials(self) -> Any:
        import google.auth.credentials
        import google.auth.exceptions

        if self.loopback:
            return google.auth.credentials.AnonymousCredentials()
        try:
            return google.auth.default(scopes=[SCOPE])[0]
        except google.auth.exceptions.DefaultCredentialsError:
            raise Denied(
                "There are no Google credentials. Run `gcloud auth application-default login`."
            ) from None

    def client(self, api: str, package: str, name: str) -> Any:
        try:
            module = importlib.import_module(f"google.cloud.{package}")
        except ImportError:
            raise NotInstalled("Cloud hardware needs: pip install 'expkit[gcp]'") from None
        options = {"api_endpoint": self.address(api)}
        return getattr(module, name)(
            credentials=self.credentials(), transport="rest", client_options=options
        )

    def call(self, method: Callable[..., T], request: Any) -> T | None:
        """The reply, or None for a 404. Every request of ours can safely be sent twice."""
        from google.api_core.exceptions import GoogleAPICallError
        from google.auth.exceptions import RefreshError, TransportError

        for attempt in range(TRIES):
            try:
                return method(request=request, retry=None, timeout=150)
            except RefreshError as error:
                reason = str(error)
                if not refresh_may_pass(error):
                    raise Denied(
                        f"Google's credentials do not work: {error}. "
                        "Run `gcloud auth application-default login`."
                    ) from None
            except (OSError, TransportError) as error:
                reason = str(error)
            except GoogleAPICallError as error:
                status, reason = int(error.code or 500), error.message
                if status == 404:
                    return None
                passing = status >= 500 or status == 408 or _says(reason, _TOO_FAST)
                if not passing or _says(reason, _NO_CAPACITY):
                    raise self.refusal(reason, status) from None
            time.sleep(self.poll_seconds * 2**attempt / 5)
        raise ExpkitError(f"{self.title} does not answer: {reason}")

    def refusal(self, reason: str, status: int = 0) -> ExpkitError:
        reason = reason.rstrip(". ")
        if _says(reason, ("quota",)):
            return Unavailable(
                f"{reason}. Ask for more quota at https://console.cloud.google.com/iam-admin/"
                f"quotas?project={self.project}, or free some with `expkit gc`."
            )
        if status == 429 or _says(reason, _NO_CAPACITY):
            return Unavailable(
                f"{reason}. There is no capacity: try later, or give more zones, as in "
                "hardware.zone=[A,B]."
            )
        if status in (401, 403):
            return Denied(
                f"{reason}. Enable the {self.title} API in {self.project}, and get {self.role} "
                "there and roles/iam.serviceAccountUser on the hosts' account."
            )
        return Refused(f"{self.title} refused: {reason}.")

    def nothing_there(self, rental: Rental) -> InputError:
        return InputError(
            f"{self.title} found no such project, zone, image or network for {rental.zone} in "
            f"{self.project}; check those keys of `hardware`."
        )


def check_reached(unreachable: list[str]) -> None:
    if unreachable:
        raise ExpkitError(f"{', '.join(sorted(set(unreachable)))} did not answer. Try again later.")


def service_of(cloud: str, project: str, endpoint: str | None) -> Service:
    return importlib.import_module(f"{__package__}.{cloud}").SERVICE(project, endpoint)


def _says(reason: str, signs: tuple[str, ...]) -> bool:
    """Outside the URLs that it quotes, since a project may be called anything."""
    words = re.sub(r"\S*/\S*", "", reason).lower()
    return any(sign in words for sign in signs)
