"""What a reader should know before trusting the figures."""

from collections.abc import Iterator

from expkit.config.changes import among
from expkit.errors import count
from expkit.report.axes import is_about_speed, show
from expkit.report.document import Finding, listing
from expkit.report.jobs import Job
from expkit.report.study import Row, Study, brief, grouped
from expkit.runs.result import Status

MOST_NOTES = MOST_LIMITS = 5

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
        failed = status == Status.ERROR
        verb = "failed" if failed else f"{'are' if same[1:] else 'is'} {status.lower()}"
        headline = f"{len(same)} of {count(len(study.jobs), 'job')} {verb}:"
        names = listing(map(study.title, same), 2)
        yield Finding(headline, f"{names}.", "bad" if failed else "warning")


def limits(study: Study) -> Iterator[Finding]:
    """One finding for each verdict and advice, the commonest first."""
    verdicts = {row: verdict for row in study.latest if (verdict := row.verdict)}
    alike = grouped(verdicts, lambda row: (verdicts[row].limit, verdicts[row].advice))
    for (limit, advice), rows in sorted(alike.items(), key=lambda pair: -len(pair[1]))[
        :MOST_LIMITS
    ]:
        yield Finding(
            f"Limited by {_LIMITS.get(limit, limit)}{_which(rows, study.latest)}.", advice
        )


def _which(rows: list[Row], everything: list[Row]) -> str:
    """Names the rows by what they share, if no other row shares it."""
    if len(rows) == len(everything):
        return " in every job" * (len(rows) > 1)
    if len(rows) == 1:
        return f" with {rows[0].name}"
    shared = [
        pair for pair in rows[0].labels.items() if all(pair in r.labels.items() for r in rows)
    ]
    if sum(all(pair in row.labels.items() for pair in shared) for row in everything) == len(rows):
        return " with " + " ".join(f"{axis}={brief(value)}" for axis, value in shared)
    if len(rows[0].labels) == 1 and len(rows) <= 4:
        [axis] = rows[0].labels
        return f" with {axis}={','.join(brief(row.labels[axis]) for row in rows)}"
    return f" in {len(rows)} of {len(everything)} configs"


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
        which = "Both" if len(jobs) == 2 else f"All {len(jobs)}"
        which += " jobs" if len(jobs) == len(study.jobs) else " compared jobs"
        text = f"Their data_fingerprint is {next(iter(prints))[:16]}."
        yield Finding(f"{which} saw the same batches.", text)
        return
    keys = [
        key for key in {key: 0 for job in jobs for key in job.config} if among(key, _DECIDE_BATCHES)
    ]

    def deciding(job: Job) -> tuple[str, ...]:
        return (*(show(job.config.get(key)) for key in keys), str(job.result.steps))

    alike = grouped(jobs, deciding)
    kinds = [grouped(same, lambda job: job.result.data_fingerprint) for same in alike.values()]
    if split := [kind for kind in kinds if len(kind) > 1]:
        odd = (
            " against ".join(study.title(same[0]) for same in list(kind.values())[:2])
            for kind in split
        )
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
            later = listing(study.title(job) for same in versions[1:] for job in same)
            text = f"{later} ran other code than {study.title(versions[0][0])}."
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
            text = f"{said}." + " A shared cache may have been filled by an earlier job." * warm
            yield Finding("Caches at each start:", text, "warning" * warm)
    if emulated := sum(job.result.emulated for job in study.jobs):
        yield Finding(
            f"{emulated} of {count(len(study.jobs), 'job')} read from an emulated bucket.",
            "Those timings are marked *, and are not a real bucket's.",
            "warning",
        )
    if skipping := [job for job in latest if job.result.bad_samples]:
        names = (f"{job.name} ({len(job.result.bad_samples)})" for job in skipping)
        yield Finding("Damaged samples were skipped.", f"{listing(names)}.", "warning")


def ties(study: Study) -> Iterator[Finding]:
    """The axes that have no column, because they only repeat another."""
    for leader, followers in study.ties.items():
        said = {
            row: " ".join(f"{axis}={brief(row.tied[axis])}" for axis in followers)
            for row in study.rows
        }
        sentences = (
            f"{leader}={listing((row.labels[leader] for row in rows), 6, ',')} has {values}."
            for values, rows in grouped(said, said.__getitem__).items()
        )
        yield Finding("Set together:", " ".join(sentences))


def notes(study: Study) -> Iterator[Finding]:
    pairs = ((note, row) for row in study.latest for job in row.jobs for note in job.result.notes)
    by_note = grouped(pairs, lambda pair: pair[0])
    for note, noted in list(by_note.items())[:MOST_NOTES]:
        names = list(dict.fromkeys(row.name for _, row in noted))
        who = "" if len(names) == len(study.latest) else f" ({listing(names, 2)})"
        yield Finding("Note:", note + who)
    if len(by_note) > MOST_NOTES:
        yield Finding("Note:", f"report.csv has {count(len(by_note) - MOST_NOTES, 'more note')}.")
