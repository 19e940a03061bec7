"""What is checked of a cloud job without the network."""

import getpass
import re

from expkit.config.machine import Machine
from expkit.config.schema import Config, leaves, to_tree
from expkit.config.secrets import PREFIX, conceal
from expkit.errors import InputError
from expkit.storage import places
from expkit_launchers.cloud.script import REFERENCE, secrets_of
from expkit_launchers.cloud.service import OURS, Service, service_of

LONGEST_MIN = 119 * 24 * 60  # Compute Engine's limit is 120 days
MOST_LABELS = 61  # of Google's 64, three are ours


def service_for(config: Config) -> Service:
    hardware = config.hardware
    return service_of(hardware.cloud or "", hardware.project or "", hardware.endpoint)


def described(config: Config) -> Machine:
    return service_for(config).host(config.hardware)


def staging_of(config: Config) -> str:
    given, bucket, folder = config.hardware.staging, config.storage.bucket, config.run.dir or ""
    if not (given or bucket) and places.protocol(folder) == "gs":
        bucket = places.plain(folder).removeprefix("gs://").partition("/")[0]
    if not (given or bucket):
        raise InputError(
            f"hardware={config.hardware.name} needs a bucket for code and checkpoints; "
            "set storage.bucket=NAME or hardware.staging=gs://BUCKET/FOLDER."
        )
    place = given or f"{bucket}/expkit"
    place = place if places.is_url(place) else f"gs://{place}"
    if not re.fullmatch(r"gc?s://[\w.-]+(/[\w./=+-]*)?", place):
        raise InputError(f"Cannot stage in {place}; set hardware.staging=gs://BUCKET/FOLDER.")
    return places.plain(place)


def labels_of(config: Config) -> dict[str, str]:
    owner = config.hardware.owner or getpass.getuser()
    return {"owner": re.sub(r"[^a-z0-9_-]", "_", owner.lower())[:63], **config.hardware.labels}


def check_cloud(config: Config) -> None:
    hardware = config.hardware
    for key in ("project", "zone", "machine_type", "image"):
        if not getattr(hardware, key):
            raise InputError(f"hardware={hardware.name} needs hardware.{key}; set it.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9:.-]*", hardware.project or ""):
        raise InputError(f"hardware.project={hardware.project} is not a project's ID.")
    for zone in hardware.zones:
        if not re.fullmatch(r"[a-z]+-[a-z]+\d+-[a-z0-9]+", zone):
            raise InputError(f"hardware.zone={zone} is not a zone, such as us-central1-a.")
    if config.strategy.needs == "horovod":
        raise InputError("Horovod is not built on rented hosts; choose strategy=ddp.")
    if not 0 < hardware.timeout_min <= LONGEST_MIN - hardware.grace_min:
        raise InputError(f"hardware.timeout_min must be above 0, and under {LONGEST_MIN}.")
    if hardware.spot and hardware.reservation:
        raise InputError("Set hardware.spot or hardware.reservation, not both.")
    if not hardware.root.startswith("/"):
        raise InputError(f"hardware.root={hardware.root} must be an absolute path.")
    if hardware.endpoint and not re.fullmatch(r"https?://[\w.:-]+", hardware.endpoint):
        raise InputError(f"hardware.endpoint={hardware.endpoint} is not http://HOST:PORT.")
    for name, value in hardware.labels.items():
        valid = re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{name}={value}")
        if not valid or name.startswith(OURS):
            raise InputError(
                f"hardware.labels.{name}={value} is no label of yours: use up to 63 of a-z, 0-9, "
                f"_ and -, and no name that starts with {OURS}."
            )
    if len(hardware.labels.keys() - {"owner"}) > MOST_LABELS:
        raise InputError(f"hardware.labels has more than {MOST_LABELS} labels; drop some.")
    service_for(config).check(hardware)
    staging_of(config)
    _check_places(config)
    _check_secrets(config)
    if hardware.detach and hardware.spot:
        raise InputError(
            "A spot job needs its launcher to replace a preempted machine; "
            "drop hardware.detach or hardware.spot."
        )
    if hardware.detach and config.run.status_dir:
        raise InputError(
            "run.status_dir is kept by the launcher; drop hardware.detach, "
            "or poll status.txt in a gs:// run.dir."
        )


def data_url(config: Config) -> str | None:
    """Where the hosts read the data set, unless that is their own disk."""
    storage, path = config.storage, config.dataset.path
    if storage.name == "local":
        return places.plain(path) if path and places.is_url(path) else None
    return places.bucket_folder(storage, path, bool(config.dataset.maker))


def _check_places(config: Config) -> None:
    if places.protocol(config.run.dir or "") not in ("file", "gs"):
        raise InputError(f"run.dir={config.run.dir} must be local or gs:// for a cloud job.")
    if config.task.family == "command":
        return
    # A set-up command may well fetch or mount it, and an image of the user's own may hold it.
    provided = config.hardware.setup or config.hardware.python
    copied = places.is_url(config.storage.copy_from)
    if not (data_url(config) or config.dataset.maker or copied or provided):
        raise InputError(
            "Data on this machine is not sent to the hosts. Put it in a bucket, and use "
            "data=wds_gcs, data=files_gcs or storage.copy_from."
        )
    start = config.model.init_from
    if start and not (places.is_url(start) or provided):
        raise InputError(f"model.init_from={start} is not sent to the hosts; give a gs:// URL.")


def _check_secrets(config: Config) -> None:
    known = {it for name, _ in secrets_of(config) for it in (name, f"{PREFIX}OF_{name}")}
    for key, value in leaves(conceal("", to_tree(config))):
        for variable in REFERENCE.findall(str(value)):
            if variable not in known:
                named = "VARIABLE" if variable.startswith(PREFIX) else variable
                raise InputError(
                    f"{key} holds a secret, which is never sent to the hosts. Store it in Secret "
                    f"Manager, give it as ${{oc.env:{named}}}, and add "
                    f"hardware.secret_manager=[{named}@SECRET]."
                )
