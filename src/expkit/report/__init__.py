"""From result files to tables, plots and verdicts. Never imports torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from expkit.runs.folder import RunFolder


def write_report(folders: Sequence["RunFolder"], out: "RunFolder") -> None:
    """Prints the report on the runs under `folders`, and writes its four files into `out`."""
    # Imported on use, since every run's summary imports `verdict` through this package.
    from expkit.report import exports, markdown, page, terminal
    from expkit.report.compose import compose
    from expkit.report.jobs import find_jobs
    from expkit.report.study import Study

    study = Study.of(find_jobs(folders))
    document = compose(study, [folder.url for folder in folders])
    texts = {
        "html": page.render(document),
        "md": markdown.render(document),
        "csv": exports.as_csv(study),
        "jsonl": exports.as_json_lines(study),
    }
    try:
        for suffix, text in texts.items():
            out.store.write(f"report.{suffix}", text.encode(errors="replace"))
    finally:  # a folder that can't be written still gets its answer
        terminal.show(document)
    print(f"\nReport: {out.store.url_of('report.html')} (also .md, .csv, .jsonl)", flush=True)
