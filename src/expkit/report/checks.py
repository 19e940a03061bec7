"""What a reader should know before trusting the figures."""

from collections.abc import Iterator

from expkit.config.changes import among
from expkit.report.axes import is_about_speed, show
from expkit.report.document import Finding, count, listing
from expkit.report.jobs import Job
from expkit.report.study import Study, grouped
from expkit.report.tables import limit_of
from expkit.runs.result import Status

MOST_NOTES = 5

# With the number of steps, these decide which samples each step sees.
_DECIDE_BATCHES = (
    "seed",
    "task.name",
    "dataset.*",
    "data.layout",
    "data.batch_size",
    "trainer.limit_train_batches",
    "trainer.overfit_batches",
)
_LIMITS = {"decoding": "decoding and augmentation", "model": "the model"}


def unfinished(study: Study) -> Iterator[Finding]:
    jobs = [job for job in study.jobs if not job.complete]
    for status, same in grouped(jobs, lambda job: job.result.status).items():
        verb = (
            "failed"
            if status == Status.ERROR
            else f"{'are' if same[1:] else 'is'} {status.lower()}"
        )
        yield Finding(
            f"{len(same)} of {count(len(study.jobs), 'job')} {verb}.",
            f"{listing(job.name for job in same)}.",
            "bad" if status == Status.ERROR else "warning",
        )


def limits(study: Study) -> Iterator[Finding]:
    """One finding for each verdict, with the advice that suits most of its rows."""
    judged = [row for row in study.latest if limit_of(row)]
    for limit, rows in grouped(judged, limit_of).items():
        advice = {
            row: job.verdict.advice
            for row in rows
            for job in row.counted
            if job.verdict and job.verdict.limit == limit
        }
        alike = sorted(grouped(rows, advice.__getitem__).items(), key=lambda pair: -len(pair[1]))
        if len(rows) == len(study.latest) and len(alike) == 1:
            who, text = " in every job" * (len(rows) > 1), alike[0][0]
        else:
            who = f" in {len(rows)} of {count(len(study.latest), 'config')}"
            text = " ".join(
                f"For {listing((row.name for row in same), 2)}: {words}"
                for words, same in alike[:2]
            )
        yield Finding(f"Limited by {_LIMITS.get(limit, limit)}{who}.", text)


def batches(study: Study) -> Iterator[Finding]:
    jobs = [
        job
        for job in study.jobs
        if job.complete and job.result.data_fingerprint and job.result.probe != "model"
    ]
    prints = grouped(jobs, lambda job: job.result.data_fingerprint or "")
    if len(jobs) < 2:
        return
    if len(prints) == 1:
        which = (
            f"{len(jobs)} jobs" if len(jobs) == len(study.jobs) else f"{len(jobs)} compared jobs"
        )
        text = f"Their data_fingerprint is {next(iter(prints))[:16]}."
        yield Finding(f"All {which} saw the same batches.", text)
        return
    keys = [
        key for key in {key: 0 for job in jobs for key in job.config} if among(key, _DECIDE_BATCHES)
    ]

    def deciding(job: Job) -> tuple[str, ...]:
        return (*(show(job.config.get(key)) for key in keys), str(job.result.steps))

    alike = grouped(jobs, deciding)
    kinds = [grouped(same, lambda job: job.result.data_fingerprint) for same in alike.values()]
    if split := [kind for kind in kinds if len(kind) > 1]:
        odd = (" against ".join(same[0].name for same in list(kind.values())[:2]) for kind in split)
        yield Finding(
            "Jobs that should have seen the same batches saw different ones.",
            f"{listing(odd, 2)}. Check that the data was the same for each.",
            "bad",
        )
        return
    columns = zip([*keys, "steps"], zip(*alike, strict=True), strict=True)
    causes = listing((key for key, values in columns if len(set(values)) > 1), 4, ", ")
    text = "Jobs that agree on that saw the same batches." * (len(alike) < len(jobs))
    yield Finding(f"The batches differ with {causes}, as they should.", text)


def fairness(study: Study) -> Iterator[Finding]:
    ran = [job for job in study.jobs if job.code]
    # Lone runs and separate nights are expected to differ in code.
    for jobs in grouped(ran, lambda job: job.sweep).values():
        versions = list(grouped(jobs, lambda job: job.code).values())
        if len(versions) > 1 and jobs[0].sweep:
            later = listing(job.name for same in versions[1:] for job in same)
            text = f"{later} ran other code than {versions[0][0].name}."
            yield Finding("The code was edited in mid-sweep.", text, "warning")
    latest = [job for row in study.latest for job in row.jobs]
    lone = {job.code for job in latest if job.code and not job.sweep}
    if len(lone) > 1:
        yield Finding(f"The runs used {len(lone)} versions of the code.", tone="warning")
    if any(map(is_about_speed, study.swept)):
        states = (pair for job in latest for pair in job.result.caches.items())
        caches = {
            name: list(dict.fromkeys(state for _, state in pairs))
            for name, pairs in grouped(states, lambda pair: pair[0]).items()
        }
        if caches:
            said = "; ".join(f"{name} {' or '.join(kinds)}" for name, kinds in caches.items())
            warm = any("shared" in kinds for kinds in caches.values())
            text = "A shared cache may have been filled by an earlier job." * warm
            yield Finding(f"Caches at each start: {said}.", text, "warning" * warm)
    if emulated := sum(job.result.emulated for job in study.jobs):
        yield Finding(
            f"{emulated} of {count(len(study.jobs), 'job')} read from an emulated bucket.",
            "Those timings are marked *, and are not a real bucket's.",
            "warning",
        )
    if skipping := [job for job in latest if job.result.bad_samples]:
        names = (f"{job.name} ({len(job.result.bad_samples)})" for job in skipping)
        yield Finding("Damaged samples were skipped.", f"{listing(names)}.", "warning")


def notes(study: Study) -> Iterator[Finding]:
    pairs = ((note, row) for row in study.latest for job in row.jobs for note in job.result.notes)
    by_note = grouped(pairs, lambda pair: pair[0])
    for note, noted in list(by_note.items())[:MOST_NOTES]:
        names = list(dict.fromkeys(row.name for _, row in noted))
        who = "" if len(names) == len(study.latest) else f" ({listing(names, 2)})"
        yield Finding("Note:", note + who)
    if len(by_note) > MOST_NOTES:
        yield Finding("Note:", f"report.csv has {count(len(by_note) - MOST_NOTES, 'more note')}.")
