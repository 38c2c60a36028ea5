"""New pickles name one public constructor, so that nothing else needs to stay where it is."""

import copy
import io
import pickle
from pathlib import Path

import pytest
from support.engines import DEVICE

import tack
import tack.dataset as td
from tack import pickles

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="the same on every device")


def names_in(contents):
    names = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Listing(io.BytesIO(contents)).load()
    return {name for name in names if name.startswith("tack")}


def test_a_pickle_names_only_public_functions():
    files = Path(__file__).with_name("format_1").glob("*.pickle")
    objects = [pickle.loads(file.read_bytes()) for file in files]
    objects.append(td.Collection({"a": td.wavelet(1), "b": td.Collection({"c": None})}))
    draws = {"tack.random.uniform", "tack.random.normal"}  # The random arrays hold these.
    assert names_in(pickle.dumps(objects)) - draws == {"tack.pickles.restore"}


def test_a_pickle_from_a_later_release_says_so(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(pickles, "FORMAT", 3)
        contents = pickle.dumps(tack.zeros(2))
    with pytest.raises(ValueError, match=r"format 3.*upgrade Tack"):
        pickle.loads(contents)


def test_labels_survive_and_shared_parts_stay_shared():
    data = td.uniform_grid((2,))
    values = tack.array([1, 0])
    labels = {"roles": "scalars", "component_names": ["kind"], "strings": ["a", "b"]}
    data.fields["f"] = td.Field(td.H1(data), values, "m", **labels)
    loaded, space, array = pickle.loads(pickle.dumps((data, td.H1(data), values)))
    field = loaded.fields["f"]
    assert (field.unit, field.roles, field.strings) == ("m", {"scalars"}, ("a", "b"))
    assert field.component_names == ("kind",)
    assert field.space is space
    assert field.values is array


def test_a_shallow_copy_shares_the_arrays_but_not_the_list_of_fields():
    data = td.wavelet(1)
    other = copy.copy(data)
    other.fields["ids"] = td.point_ids(other)
    assert other.fields["RTData"].values is data.fields["RTData"].values
    assert list(data.fields) == ["RTData"]


def test_an_algorithm_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps([td.probe, td.contour])) == [td.probe, td.contour]
