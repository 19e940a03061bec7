"""A callback that notes the CPU time of the thread that writes checkpoints."""

import json
import time
from pathlib import Path

from lightning import Callback


class WritingTime(Callback):
    def __init__(self, file):
        self.file = Path(file)

    def on_fit_end(self, trainer, task):
        saver = next(it.saver for it in trainer.callbacks if hasattr(it, "saver"))
        saver.wait()
        self.file.write_text(json.dumps(saver._thread.submit(time.thread_time).result()))
