import json

import pytest

from traumasurv.cohorts.mapping import ColumnMapping, MappingNeededError, parse_mapping
from traumasurv.cohorts.reading import read_cohort


@pytest.fixture
def read_csv(tmp_path):
    """Return a function that reads a cohort from CSV text, with an optional injuries table and mapping."""

    def read_text(text, injuries=None, encoding="utf-8", **mapping):
        files = {}
        (tmp_path / "cohort.csv").write_bytes(text.encode(encoding))
        if injuries:
            files["injuries"] = tmp_path / "injuries.csv"
            files["injuries"].write_text(injuries)
        if mapping:
            files["mapping"] = tmp_path / "mapping.json"
            files["mapping"].write_text(
                json.dumps({"format": "trauma-survival mapping", "version": 1} | mapping)
            )
        return read_cohort(tmp_path / "cohort.csv", **files)

    return read_text


@pytest.fixture
def read_with_defaults():
    """Return a function that reads a cohort, accepting the suggested answer to every mapping question.

    Its keyword arguments go to `ColumnMapping`. It returns the cohort and the questions.
    """

    def read_source(source, **mapping_fields):
        mapping = ColumnMapping(**mapping_fields)
        try:
            return read_cohort(source, mapping=mapping), ()
        except MappingNeededError as error:
            suggested = parse_mapping(str(error).splitlines()[-1], "the error")
            return read_cohort(source, mapping=suggested), error.questions

    return read_source


@pytest.fixture
def find_diagnostic():
    """Return a function that returns the only diagnostic of a cohort that has a given code."""

    def find_by_code(cohort, code):
        (record,) = [record for record in cohort.diagnostics if record.code == code]
        return record

    return find_by_code


@pytest.fixture
def has_question():
    """Return a factory of predicates: a `MappingNeededError` has a question with a code and field values."""

    def build_predicate(code, **fields):
        return lambda error: any(
            question.code == code and all(getattr(question, name) == value for name, value in fields.items())
            for question in error.questions
        )

    return build_predicate
