import pickle
from pathlib import PurePosixPath

from sed.execution.cluster import make_portable
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec


def test_a_job_holds_no_path_class_of_the_drivers_operating_system(tmp_path):
    (store := tmp_path / "set.h5").write_bytes(b"features")
    spec = make_portable(TrainingSpec(load_recipe("default", {"hrir": tmp_path / "head.sofa"}), store, "block"))
    payload = pickle.dumps(spec)
    assert b"WindowsPath" not in payload and b"PosixPath" not in payload.replace(b"PurePosixPath", b"")
    restored = pickle.loads(payload)
    assert restored.data == PurePosixPath(restored.data.name) and restored.recipe.get_settings()["hrir"] == "head.sofa"
