from concurrent.futures import ThreadPoolExecutor
from threading import Event

from expkit.config.records import LoggerConfig
from expkit.training.logbook import Logbook
from running import at


def test_a_save_may_persist_the_rows_while_new_columns_arrive(tmp_path):
    done = Event()

    def save_again_and_again():
        while not done.is_set():
            logbook.persist()

    with Logbook(at(tmp_path), LoggerConfig("csv"), 0) as logbook, ThreadPoolExecutor(1) as saver:
        saving = saver.submit(save_again_and_again)
        try:
            for step in range(30):
                logbook.add(step, 0, {f"metric{step}": 1.0})
        finally:
            done.set()
        saving.result()
    assert [row[f"metric{row['step']:.0f}"] for row in at(tmp_path).metrics()] == [1.0] * 30
