"""Strategies with a fault each, for `expkit doctor` to find."""

import time

from expkit.strategies.ddp import Replicated


class AllLocalRankZero(Replicated):
    local_rank = 0


class WrongSums(Replicated):
    def reduce(self, tensor, group=None, reduce_op="mean"):
        return tensor


class LearnsAlone(Replicated):
    def configure_ddp(self):
        pass


class Hangs(Replicated):
    def setup_environment(self):
        time.sleep(600)
