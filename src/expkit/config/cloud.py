"""The `hardware` keys that say how a machine is rented and set up."""

from dataclasses import dataclass

from expkit.config.fields import AUTO, setting

CLOUDS = ("gce", "tpu_vm")  # each is a module of expkit_launchers.cloud


@dataclass
class CloudConfig:
    cloud: str | None = setting(
        None, "The service that the machine is rented from; null is none.", words=CLOUDS
    )
    project: str | None = setting(None, "The Google Cloud project that pays.")
    zone: str | list[str] | None = setting(None, "A zone, or a list of zones to try in turn.")
    far_zones: bool = setting(
        False, "Allow zones outside the bucket's location, where every byte is charged for."
    )
    machine_type: str | None = setting(None, "Such as n1-standard-32, or for a TPU, v4-8.")
    chips: int = setting(0, "The GPUs or TPU chips of each host.", least=0)
    gpu_type: str | None = setting(None, "For N1 machines: the GPU to attach, `chips` times.")
    image: str | None = setting(
        None, "The boot image, as projects/P/global/images/...; for a TPU, the runtime version."
    )
    disk_gb: int = setting(200, "The boot disk's size. A TPU's is fixed.", least=10)
    disk_type: str = setting("pd-balanced", "The boot disk's type.")
    spot: bool = setting(False, "Rent at the spot price, and recover from preemption.")
    reservation: str | None = setting(None, "The name of a reservation to use.")
    network: str = setting("default", "The VPC network: a name or a path.")
    subnetwork: str | None = setting(None, "Its subnetwork: a name or a path.")
    public_ip: bool = setting(True, "Without one, installing needs Cloud NAT.")
    service_account: str | None = setting(
        None, "The hosts' account, by email. Default: the project's Compute Engine account."
    )
    check_account: bool = setting(
        True, "Check first that the project's policy lets that account delete its machine."
    )
    owner: str | None = setting(None, "The machine's `owner` label. Default: your user name.")
    labels: dict[str, str] = setting({}, "More labels for the machine.")
    timeout_min: float = setting(
        1440.0, "Minutes from the request to the deadline, at which the job saves and ends."
    )
    grace_min: float = setting(
        5.0, "Minutes that a job gets to save, before its machine is deleted regardless.", least=0
    )
    queue_min: float = setting(
        60.0, "Minutes to wait in a zone's TPU queue, if there is another zone to try.", least=0
    )
    max_restarts: int = setting(
        3, "How often a lost machine is replaced without the job making progress.", least=0
    )
    detach: bool = setting(False, "Return as soon as the machine has been asked for.")
    share_machine: bool | str = setting(
        AUTO,
        "Whether a sweep's jobs run in turn on one machine; `auto` does so if it compares speeds.",
        words=[AUTO],
    )
    staging: str | None = setting(
        None, "Where code and run folders go. Default: expkit/ under `storage.bucket`."
    )
    setup: list[str] | str = setting([], "Shell commands that each host runs first.")
    pip: list[str] = setting([], "More requirements to install on each rented host.")
    python: str | None = setting(
        None, "A Python on the image that has all that is needed; nothing is then installed."
    )
    secret_manager: list[str] = setting(
        [], "Variables that rented hosts read from Secret Manager: VARIABLE or VARIABLE@SECRET."
    )
    endpoint: str | None = setting(
        None, "One address in place of Google's APIs and metadata server, such as a fake's."
    )
    root: str = setting("/opt/expkit", "The folder that a rented host works in.")

    @property
    def zones(self) -> list[str]:
        return [self.zone] if isinstance(self.zone, str) else self.zone or []


def script_of(commands: list[str] | str) -> str:
    return commands if isinstance(commands, str) else "\n".join(commands)
