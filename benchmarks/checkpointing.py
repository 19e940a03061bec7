"""What default checkpointing adds to ResNet-50's training time.

The difference between two whole runs is smaller than their noise. So this takes all the time that
saves cost within one run: the pause in training, and the CPU time of the thread that writes.
"""

import json
import os
import tempfile
import time
from pathlib import Path

from common import arguments_of, ours
from lightning import Callback


class WritingTime(Callback):
    def __init__(self, file):
        self.file = Path(file)

    def on_fit_end(self, trainer, task):
        saver = next(it.saver for it in trainer.callbacks if hasattr(it, "saver"))
        saver.wait()
        self.file.write_text(json.dumps(saver._thread.submit(time.thread_time).result()))


if __name__ == "__main__":
    arguments = arguments_of(__doc__, repeats=3)
    with tempfile.NamedTemporaryFile() as file:
        timer = f"trainer.callbacks.timer={{_target_:checkpointing.WritingTime,file:{file.name}}}"
        result = ours(
            arguments.folder, "model=resnet50", f"trainer.max_epochs={arguments.repeats}", timer
        )
        writing = json.load(file)
    training = sum(epoch.seconds for epoch in result.epochs)
    paused = result.timing.checkpoint_seconds
    print(f"{len(result.epochs)} saves in {training:.1f} s of training on {os.cpu_count()} cores")
    print(
        f"paused {paused:.2f} s; writing took {writing:.2f} s of CPU, counted here as a pause too"
    )
    print(f"cost: at most {(paused + writing) / training:.2%}")
