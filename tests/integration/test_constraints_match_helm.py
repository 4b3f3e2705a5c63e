import json
import random
import subprocess

import yaml
from hypothesis import given
from hypothesis import strategies as st

from reconciler.sources import semver

OPERATORS = ["", "=", "!=", ">", "<", ">=", "<=", "=>", "=<", "~", "~>", "^"]
ENDINGS = ["", "", "", "", "-0", "-rc.2", "-rc.10", "-rc", "+b1"]
TEMPLATE = """
answers:
{{- range $constraint := .Values.constraints }}
- "{{ range $.Values.versions }}{{ ternary 1 0 (semverCompare $constraint .) }}{{ end }}"
{{- end }}
"""


def bound(seeded, parts="0012x*"):
    numbers = ".".join(seeded.choices(parts, k=seeded.choice([1, 2, 3, 3])))
    return seeded.choice(["", "v"]) + numbers + seeded.choice(ENDINGS)


def group(seeded):
    if seeded.random() < 0.1:
        return f"{bound(seeded)} - {bound(seeded)}"
    terms = [
        seeded.choice(OPERATORS) + seeded.choice(["", " "]) + bound(seeded) for _ in range(seeded.choice([1, 1, 2]))
    ]
    return seeded.choice([" ", ", ", ","]).join(terms)


def test_constraints_mean_what_they_mean_to_helm(tools, tmp_path):
    seeded = random.Random(1)
    constraints = [" || ".join(group(seeded) for _ in range(seeded.choice([1, 1, 1, 2]))) for _ in range(600)]
    versions = [bound(seeded, "00123") for _ in range(40)]
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/a.yaml").write_text(TEMPLATE)
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: oracle\nversion: 1.0.0\n")
    (tmp_path / "values.yaml").write_text(json.dumps({"constraints": constraints, "versions": versions}))
    output = subprocess.check_output([tools / "helm", "template", tmp_path], env={"HOME": str(tmp_path)})
    differences = [
        (constraint, version, answer)
        for constraint, answers in zip(constraints, yaml.safe_load(output)["answers"], strict=True)
        for version, answer in zip(versions, answers, strict=True)
        if semver.satisfies(constraint, version) != (answer == "1")
    ]
    assert differences == []


def test_names_are_not_constraints():
    names = ["", "main", "HEAD", "1.2", "v1.2.3", "1.2.3-rc.x", "1234567", "release/1.x", ">=", "1.x ||", "1,", "xx1"]
    assert [name for name in names if semver.is_constraint(name)] == []
    assert all(map(semver.is_constraint, ["*", "1.x", "=1.2.3", "1 - 2", ">= 1.0, <2"]))


@given(st.text("0123.xv*-+ |,<>=~^!a", max_size=12), st.lists(st.text("012.v-a", max_size=7)))
def test_the_highest_fits_whatever_the_order(constraint, versions):
    best = semver.highest(constraint, versions)
    assert best == semver.highest(constraint, reversed(versions))
    assert semver.satisfies(constraint, best) if best else not any(semver.satisfies(constraint, v) for v in versions)
