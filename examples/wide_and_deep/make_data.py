"""Writes made-up census rows: python make_data.py FOLDER [ROWS]"""

import csv
import random
import sys
from pathlib import Path

EDUCATION = ["school", "college", "bachelor", "master"]
OCCUPATION = ["clerk", "craft", "manager", "sales", "technician"]


def write(folder, rows=2000):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, count in (("train.csv", int(rows)), ("val.csv", int(rows) // 4)):
        chance = random.Random(name)
        with open(Path(folder, name), "w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["age", "hours", "education", "occupation", "high_income"])
            for _ in range(count):
                age, hours = chance.randint(18, 65), chance.randint(20, 60)
                school, job = chance.randrange(4), chance.randrange(5)
                score = (age - 40) / 13 + (hours - 40) / 12 + (1.5 if (school + job) % 2 else -1.5)
                high = int(score + chance.gauss(0, 0.5) > 0)
                table.writerow([age, hours, EDUCATION[school], OCCUPATION[job], high])


if __name__ == "__main__":
    write(*sys.argv[1:])
