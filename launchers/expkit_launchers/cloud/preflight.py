"""What is asked of Google before any machine exists."""

import contextlib
from typing import Any

from expkit.config.schema import Config
from expkit.data.indexing.names import OWN_FOLDER
from expkit.errors import ExpkitError, InputError
from expkit.storage import places
from expkit.storage.opening import store_at
from expkit_launchers.cloud.checks import data_url, staging_of
from expkit_launchers.cloud.service import Service

LARGE_BYTES, LARGE_OBJECTS = 10e9, 100_000
_REGIONS = {
    "us": ("us-",),
    "eu": ("europe-",),
    "asia": ("asia-",),
    "nam4": ("us-central1-", "us-east1-"),
    "eur4": ("europe-north1-", "europe-west4-"),
    "eur5": ("europe-west1-", "europe-west2-"),
    "eur7": ("europe-west2-", "europe-west3-"),
    "eur8": ("europe-west3-", "europe-west6-"),
    "asia1": ("asia-northeast1-", "asia-northeast2-"),
}


def preflight(configs: list[Config], service: Service) -> None:
    first = configs[0]
    if first.hardware.check_account:
        _check_account(first, service)
    learners = [config for config in configs if config.task.family != "command"]
    data = {url: config for config in learners if (url := data_url(config))}
    used = [staging_of(first), *data]
    used += [it or "" for config in configs for it in (config.run.dir, config.storage.copy_from)]
    buckets = {places.plain(url).split("/")[2] for url in used if places.protocol(url) == "gs"}
    for bucket in [] if first.hardware.far_zones else sorted(buckets):
        _check_near(first, service, bucket)
    for url, config in data.items():
        if config.hardware.nodes > 1 and not config.dataset.maker:
            _check_prepared(config, url)


def _check_account(config: Config, service: Service) -> None:
    skip = "Or, if you know that it may, set hardware.check_account=false."
    advice = f"This checks that the machine may delete itself, and needs roles/browser. {skip}"
    project = f"{service.address('cloudresourcemanager')}/v1/projects/{service.project}"
    account = config.hardware.service_account or (
        f"{_ask(service, project, advice)['projectNumber']}-compute@developer.gserviceaccount.com"
    )
    for binding in _ask(service, f"{project}:getIamPolicy", advice, {}).get("bindings", []):
        role = binding["role"]
        # A conditional grant is listed under another name, and might not apply.
        if f"serviceAccount:{account}" not in binding.get("members", []) or "_withcond_" in role:
            continue
        if role == service.role:
            return
        with contextlib.suppress(ExpkitError):  # a custom role that we may not read
            about = _ask(service, f"{service.address('iam')}/v1/{role}", advice)
            if service.may_delete in about.get("includedPermissions", []):
                return
    raise InputError(
        f"{account} may not delete its own machine, which could then outlive its job. "
        f"Grant it {service.role} on {service.project}. {skip}"
    )


def _check_near(config: Config, service: Service, bucket: str) -> None:
    url = f"{places.endpoint(config.storage)}/storage/v1/b/{bucket}"
    advice = (
        "Check the bucket's name. Reading its location needs roles/storage.bucketViewer; "
        "hardware.far_zones=true does without."
    )
    about = _ask(service, url, advice)
    named = about.get("customPlacementConfig", {}).get("dataLocations") or [about["location"]]
    near = tuple(it for name in map(str.lower, named) for it in _REGIONS.get(name, (f"{name}-",)))
    for zone in config.hardware.zones:
        if not f"{zone}-".startswith(near):
            raise InputError(
                f"gs://{bucket} is in {', '.join(named)}, so {zone} would pay for every byte that "
                "it reads. Choose a zone there, or agree with hardware.far_zones=true."
            )


def _check_prepared(config: Config, url: str) -> None:
    store, seen = store_at(url, config.storage), 0
    if len(store.list(OWN_FOLDER, recursive=False)):
        return
    refusal = InputError(
        f"{url} is large and not prepared, so {config.hardware.nodes} hosts would wait while it is "
        "indexed. Run `expkit prepare` with the same data overrides first, on a cheap machine."
    )

    def count(objects: int) -> None:
        nonlocal seen
        seen += objects
        if seen > LARGE_OBJECTS:
            raise refusal

    if store.list(on_progress=count).sizes.sum() > LARGE_BYTES:
        raise refusal


def _ask(service: Service, url: str, advice: str, body: Any = None) -> Any:
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import AuthorizedSession
    from requests import Session

    with Session() if places.is_loopback(url) else AuthorizedSession(service.credentials()) as web:
        try:
            reply = web.request("GET" if body is None else "POST", url, json=body, timeout=60)
            reply.raise_for_status()
            return reply.json()
        except (OSError, GoogleAuthError) as error:
            raise ExpkitError(f"{error}. {advice}") from None
