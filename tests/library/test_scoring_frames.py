import numpy as np
import pandas as pd
import pytest

import traumasurv

INDIA = traumasurv.load_model("india")
FRAME = pd.DataFrame(
    {"Age": [80, 20, np.nan, 45], "Sex": ["F", "M", None, "M"], "Head": [5, 1, np.nan, 4]}, index=[7, 3, 0, 1]
)


def test_a_frame_is_read_as_its_file_is(tmp_path):
    FRAME.to_csv(tmp_path / "same.csv", index=False)
    from_file = INDIA.score(str(tmp_path / "same.csv"))
    assert INDIA.score(FRAME)["survival"].tolist() == from_file["survival"].tolist()


def test_scores_align_with_a_shuffled_index_and_an_empty_row():
    joined = FRAME.assign(survival=INDIA.score(FRAME)["survival"])
    assert joined["survival"].isna().tolist() == [False, False, True, False]
    for row in joined.dropna().itertuples():
        gender = "female" if row.Sex == "F" else "male"
        assert row.survival == pytest.approx(INDIA.assess(age=row.Age, gender=gender, head=row.Head).survival)


def test_invalid_row_has_a_warning_and_no_prediction():
    with pytest.warns(UserWarning, match="450"):
        scored = INDIA.score(FRAME.replace(80, 450))
    assert np.isnan(scored.loc[7, "survival"])
    assert "450" in scored.loc[7, "note"]


def test_unsupported_argument_type_raises_input_error(has_code):
    with pytest.raises(traumasurv.InputError, match="`patients`", check=has_code("invalid_argument")):
        INDIA.score(FRAME.to_dict())


def test_rescoring_a_scored_table_keeps_missing_regions_unknown():
    scored = INDIA.score(FRAME.dropna())
    assert INDIA.score(scored)["survival"].tolist() == scored["survival"].tolist()
