from pathlib import Path

import pytest
import yaml

from samples import class_folders, write_files, write_tar

CONF = Path(__file__).parents[3] / "conf/dataset"


def option(name):
    return yaml.safe_load((CONF / f"{name}.yaml").read_text())


@pytest.mark.parametrize("layout", ["files", "wds"])
def test_mnist_reads_its_two_archives_under_either_layout(root, index, layout):
    for split in ("train", "test"):
        members = {f"{split}/{digit}/{digit}.png": "x" for digit in range(10)}
        write_tar(root / f"{split}.tar.gz", members, compression="gz")
    indexed = index(layout, **option("mnist"))
    assert [found.labels.tolist() for found in indexed.splits.values()] == [list(range(10))] * 2
    assert indexed.notes == []


def test_imagenet_labels_its_flat_val_from_kaggles_csv(root, index):
    base = class_folders(root / "ILSVRC/Data/CLS-LOC", ["n01", "n02", "n03"], train=1)
    write_files(base, ["val/V_1.JPEG", "val/V_2.JPEG"])
    table = "ImageId,PredictionString\nV_2,n01 1 2 3 4 n01 5 6 7 8\nV_1,n03 1 2 3 4 \n"
    write_files(root, {"LOC_val_solution.csv": table})
    assert index(**option("imagenet")).splits["val"].labels.tolist() == [2, 0]
