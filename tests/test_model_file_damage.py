import base64
import copy
import json
import pickle
import random
import warnings

import numpy as np
import pytest
from exported_models import case

import lineal
from lineal.export import model_file

ROUNDS = 40
FUZZED = [
    *(
        "splines",
        "bins",
        "contrasts",
        "imputed",
        "conditions",
        "offsets",
        "collinear",
        "log response",
        "tuned",
    ),
    *("multinomial", "lda", "ovo", "prior", "costs", "targets", "tags", "separate members", "frozen"),
]
STRANGERS = [
    *(None, True, False, 0, 1, -1, 2, 0.5, -0.5, 1e308, 2**31, 10**30, 10**400, "", "NaN", "x", "log", "sum"),
    *([], {}, [[]], [0], [None], [[1, 2], [3]], {"type": "log"}, {"float": "NaN"}, {"tuple": [[]]}),
    *(["column", "x"], ["number", 1], {"array": {"type": "int8", "shape": [0, 2**31], "values": []}}),
]


@pytest.fixture
def path(tmp_path):
    case("poisson")[0].save(tmp_path / "model.json")
    return tmp_path / "model.json"


def edit(path, change):
    document = json.loads(path.read_bytes())
    change(document)
    path.write_text(json.dumps(document))


def test_a_newer_format_asks_for_an_upgrade(path):
    edit(path, lambda document: document.update(version=3, novelty=[]))
    with pytest.raises(ValueError, match=r"version 3, which is newer.*Upgrade"):
        lineal.load(path)


@pytest.mark.parametrize(
    "content",
    [b"", b"x,y\n1,2\n", b"[]", b'{"a": 1}', b"\xff\xfe\xfd", b"[" * 100_000, pickle.dumps(np.ones(2))],
    ids=range(7),
)
def test_other_files_are_named_as_such(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"model.json' is not a model file"):
        lineal.load(path)


def test_an_oversized_file_is_refused_unread(path):
    with path.open("r+b") as file:
        file.truncate(model_file.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="too large"):
        lineal.load(path)


def test_a_model_too_large_to_load_is_not_saved(path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(model_file, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match=r"cannot be saved.*limit is 100"):
        case("logit")[0].save(path)
    assert path.read_bytes() == before


def test_a_changed_number_is_noticed_unless_the_checksum_is_given_up(path):
    edit(path, lambda document: document["model"]["linear"].update(intercept=3))
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        lineal.load(path)
    edit(path, lambda document: document.update(checksum=None))
    assert lineal.load(path).intercept_ == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_tools_may_respell_a_file(encoding, path):
    def as_javascript(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    document = json.loads(path.read_bytes(), parse_float=as_javascript)
    path.write_text(json.dumps(document, indent=4, sort_keys=True), encoding, newline="\r\n")
    assert str(lineal.load(path).summary()) == str(case("poisson")[0].summary())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["model"]["linear"]["coefficients"].pop(), r"model.linear.coefficients must have .* 10 "),
        (lambda d: d["model"]["linear"].pop("link"), "model.linear lacks 'link'"),
        (lambda d: d["model"].update(extra=1), "model has the unknown 'extra'"),
        (lambda d: d["model"]["linear"].update(intercept="NaN"), "intercept must hold numbers"),
        (
            lambda d: d["model"]["linear"].update(offset_term=["eval", "1"]),
            r"offset_term\[0\] must be one of",
        ),
        (lambda d: d["estimator"].update(name="os.system"), "'os.system' does not suit"),
        (lambda d: d["estimator"]["parameters"].update(predict=1), "no parameter 'predict'"),
        (lambda d: d["estimator"]["parameters"].update(alpha=-1), "alpha must be"),
        (lambda d: d["estimator"]["results"].update(__class__=1), "'__class__' is unknown"),
    ],
)
def test_the_message_says_where_the_damage_is(change, message, path):
    edit(path, lambda document: (change(document), document.update(checksum=None)))
    with pytest.raises(ValueError, match=f"model.json' is damaged: .*{message}"):
        lineal.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": [10_000]}, r"shape\[0\] must be a whole number from 10001"),
        ({"shape": [1, 1, 10_001]}, "shape must have 1 entries"),
        ({"shape": [2**50, 10_001]}, "base64 must be the base64 of"),
        ({"base64": "AAAA"}, "base64 must be the base64 of 10,001 doubles"),
        ({"base64": "\u00e9?"}, "base64 must be the base64 of"),
        ({"base64": None}, "base64 must be text"),
        ({"base64": base64.b64encode(np.full(10_001, np.nan)).decode()}, "must hold finite numbers"),
    ],
    ids=range(7),
)
def test_damage_to_packed_numbers_is_named(change, message, path):
    lineal.Ridge().fit(np.eye(3, 10_001), [1, 2, 4]).save(path)
    edit(path, lambda document: document["model"]["linear"]["coefficients"].update(change))
    with pytest.raises(ValueError, match=f"damaged: model.linear.coefficients.{message}"):
        lineal.load(path)


def test_damaged_bytes_never_give_another_model(path):
    original, chance = path.read_bytes(), random.Random(0)
    for _ in range(300):
        data, place = bytearray(original), chance.randrange(len(original) - 2)
        if chance.random() < 0.2:
            del data[place : chance.choice([None, place + 1, place + 40])]
        else:
            data[place] ^= 1 << chance.randrange(8)
        path.write_bytes(data)
        try:
            loaded = lineal.load(path)
        except ValueError as error:
            assert "model.json' " in str(error)  # noqa: PT017
            continue
        loaded.save(path)
        assert path.read_bytes() == original


def places_in(value):
    """Of a long list of numbers, only its ends."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    if isinstance(value, list) and len(value) > 2 and not isinstance(value[0], dict):
        keys = [0, len(value) - 1]
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def mutate(document, chance):
    places = list(places_in(document[chance.choice(["model", "model", "estimator"])]))
    (holder, key), (other, other_key), action = chance.choice(places), chance.choice(places), chance.random()
    if action < 0.15:
        del holder[key]
    elif action < 0.25 and isinstance(holder, list):
        holder.append(copy.deepcopy(holder[key]))
    else:
        holder[key] = copy.deepcopy(other[other_key] if action < 0.45 else chance.choice(STRANGERS))


@pytest.mark.parametrize("name", FUZZED)
def test_fuzzed_documents_end_in_results_or_clear_errors(name, path):
    model, new = case(name)
    model.save(path)
    text, chance = path.read_bytes(), random.Random(name)
    for _ in range(ROUNDS):
        document = json.loads(text) | {"checksum": None}
        mutate(document, chance)
        path.write_text(json.dumps(document))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                loaded = lineal.load(path)
            except ValueError as error:
                assert "model.json' is damaged: " in str(error)  # noqa: PT017
                continue
            try:
                assert len(loaded.predict(new)) == len(new)
                if hasattr(loaded, "formula_"):
                    assert str(loaded.summary())
            except ValueError as error:  # Such as a renamed column. It must be in our words, not NumPy's.
                assert str(error)[0].isupper() or str(error).startswith("exposure")  # noqa: PT017
                assert str(error).endswith(".")  # noqa: PT017
