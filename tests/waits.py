"""A callback that fails a run in which a step makes the host wait for the device."""

from contextlib import ExitStack

import torch
from lightning import Callback
from torch.overrides import TorchFunctionMode

FORBIDDEN = "trainer.callbacks.waits={_target_:waits.NoWaiting}"
_READS = {"item", "tolist", "numpy", "cpu", "__bool__", "__int__", "__float__", "__index__"}
_READS |= {"nonzero", "masked_select", "unique", "equal", "allclose"}


class _RefuseReads(TorchFunctionMode):
    """On a CPU nothing waits, so this looks for the calls that would on a GPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        masked = name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        assert not (masked or name in _READS), f"{name} would wait for the device"
        return function(*args, **(kwargs or {}))


class NoWaiting(Callback):
    def on_train_batch_start(self, trainer, task, *_):
        self.watch = ExitStack()
        if trainer.global_step < 2:  # kernels are still being chosen, and states made
            return
        if task.device.type == "cuda":
            torch.cuda.set_sync_debug_mode("error")
            self.watch.callback(torch.cuda.set_sync_debug_mode, "default")
        else:
            self.watch.enter_context(_RefuseReads())

    def on_train_batch_end(self, *_):
        self.watch.close()
